# The flavor has no topologyName, so Kueue leaves the choice of nodes to topofit.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: { name: plain }
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: { name: research }
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors: [{ name: plain, resources: [{ name: nvidia.com/gpu, nominalQuota: 16 }] }]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: { name: team }
spec: { clusterQueue: research }
