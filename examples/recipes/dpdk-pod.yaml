apiVersion: v1
kind: Pod
metadata:
  name: router
  labels: { topofit.io/managed: "true" }
spec:
  containers:
    - name: dpdk
      image: example.com/router
      resources: { limits: { cpu: 8, memory: 4Gi, hugepages-1Gi: 4Gi, intel.com/sriov_dpdk: 1 } }
