apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: { name: rail, namespace: lab }
spec:
  spec:
    devices:
      requests:
        - { name: gpu, exactly: { deviceClassName: gpu.nvidia.com } }
        - { name: nic, exactly: { deviceClassName: dra.net } }
      constraints: [{ matchAttribute: resource.kubernetes.io/pcieRoot }]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: lab
  annotations: { topofit.io/required-topology: nvidia.com/gpu.clique }
spec:
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - { name: main, image: trainer, resources: { claims: [{ name: rail-0 }, { name: rail-1 }] } }
      resourceClaims:
        - { name: rail-0, resourceClaimTemplateName: rail }
        - { name: rail-1, resourceClaimTemplateName: rail }
