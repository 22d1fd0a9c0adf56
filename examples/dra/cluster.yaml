# Two NVLink domains of two nodes. Every node has two GPUs and two NICs, but one NIC of gb-a2 is on a root without a GPU.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: { name: gpu.nvidia.com }
spec:
  extendedResourceName: nvidia.com/gpu
  selectors: [{ cel: { expression: "device.driver == 'gpu.nvidia.com'" } }]
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: { name: dra.net }
spec:
  selectors: [{ cel: { expression: "device.driver == 'dra.net'" } }]
---
apiVersion: v1
kind: Node
metadata: { name: gb-a1, labels: { nvidia.com/gpu.clique: domain-a } }
status: { allocatable: { cpu: 144, memory: 900Gi, pods: 110 } }
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: { name: gb-a1-gpu }
spec:
  driver: gpu.nvidia.com
  nodeName: gb-a1
  pool: { name: gb-a1, generation: 1, resourceSliceCount: 1 }
  devices:
    - { name: gpu-0, attributes: { resource.kubernetes.io/pcieRoot: { string: "pci0000:10" } } }
    - { name: gpu-1, attributes: { resource.kubernetes.io/pcieRoot: { string: "pci0000:20" } } }
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: { name: gb-a1-nic }
spec:
  driver: dra.net
  nodeName: gb-a1
  pool: { name: gb-a1, generation: 1, resourceSliceCount: 1 }
  devices:
    - { name: nic-0, attributes: { resource.kubernetes.io/pcieRoot: { string: "pci0000:10" } } }
    - { name: nic-1, attributes: { resource.kubernetes.io/pcieRoot: { string: "pci0000:20" } } }
---
apiVersion: v1
kind: Node
metadata: { name: gb-a2, labels: { nvidia.com/gpu.clique: domain-a } }
status: { allocatable: { cpu: 144, memory: 900Gi, pods: 110 } }
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: { name: gb-a2-gpu }
spec:
  driver: gpu.nvidia.com
  nodeName: gb-a2
  pool: { name: gb-a2, generation: 1, resourceSliceCount: 1 }
  devices:
    - { name: gpu-0, attributes: { resource.kubernetes.io/pcieRoot: { string: "pci0000:10" } } }
    - { name: gpu-1, attributes: { resource.kubernetes.io/pcieRoot: { string: "pci0000:20" } } }
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: { name: gb-a2-nic }
spec:
  driver: dra.net
  nodeName: gb-a2
  pool: { name: gb-a2, generation: 1, resourceSliceCount: 1 }
  devices:
    - { name: nic-0, attributes: { resource.kubernetes.io/pcieRoot: { string: "pci0000:10" } } }
    - { name: nic-1, attributes: { resource.kubernetes.io/pcieRoot: { string: "pci0000:30" } } }
---
apiVersion: v1
kind: Node
metadata: { name: gb-b1, labels: { nvidia.com/gpu.clique: domain-b } }
status: { allocatable: { cpu: 144, memory: 900Gi, pods: 110 } }
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: { name: gb-b1-gpu }
spec:
  driver: gpu.nvidia.com
  nodeName: gb-b1
  pool: { name: gb-b1, generation: 1, resourceSliceCount: 1 }
  devices:
    - { name: gpu-0, attributes: { resource.kubernetes.io/pcieRoot: { string: "pci0000:10" } } }
    - { name: gpu-1, attributes: { resource.kubernetes.io/pcieRoot: { string: "pci0000:20" } } }
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: { name: gb-b1-nic }
spec:
  driver: dra.net
  nodeName: gb-b1
  pool: { name: gb-b1, generation: 1, resourceSliceCount: 1 }
  devices:
    - { name: nic-0, attributes: { resource.kubernetes.io/pcieRoot: { string: "pci0000:10" } } }
    - { name: nic-1, attributes: { resource.kubernetes.io/pcieRoot: { string: "pci0000:20" } } }
---
apiVersion: v1
kind: Node
metadata: { name: gb-b2, labels: { nvidia.com/gpu.clique: domain-b } }
status: { allocatable: { cpu: 144, memory: 900Gi, pods: 110 } }
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: { name: gb-b2-gpu }
spec:
  driver: gpu.nvidia.com
  nodeName: gb-b2
  pool: { name: gb-b2, generation: 1, resourceSliceCount: 1 }
  devices:
    - { name: gpu-0, attributes: { resource.kubernetes.io/pcieRoot: { string: "pci0000:10" } } }
    - { name: gpu-1, attributes: { resource.kubernetes.io/pcieRoot: { string: "pci0000:20" } } }
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: { name: gb-b2-nic }
spec:
  driver: dra.net
  nodeName: gb-b2
  pool: { name: gb-b2, generation: 1, resourceSliceCount: 1 }
  devices:
    - { name: nic-0, attributes: { resource.kubernetes.io/pcieRoot: { string: "pci0000:10" } } }
    - { name: nic-1, attributes: { resource.kubernetes.io/pcieRoot: { string: "pci0000:20" } } }
