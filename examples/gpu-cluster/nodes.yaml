# Two racks of three nodes. Each node has two NUMA zones of 4 GPUs, and a kubelet that admits a pod only if one zone
# holds all of it. Rack r1 has more GPUs free, but in threes, which strand one GPU for every two-GPU pod.
#
#   free GPUs by zone     r1:  gpu-a1 3+3   gpu-a2 3+3   gpu-a3 4+3     (19)
#                         r2:  gpu-b1 4+4   gpu-b2 2+4   gpu-b3 0+2     (16)
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata: { name: default }
spec:
  levels: [{ nodeLabel: example.com/rack }, { nodeLabel: kubernetes.io/hostname }]
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-a1
  labels: { example.com/rack: r1, kubernetes.io/hostname: gpu-a1 }
status:
  allocatable: { cpu: 96, memory: 1Ti, nvidia.com/gpu: 8, pods: 110 }
---
apiVersion: topology.node.k8s.io/v1alpha2
kind: NodeResourceTopology
metadata: { name: gpu-a1 }
attributes:
  - { name: topologyManagerPolicy, value: single-numa-node }
  - { name: topologyManagerScope, value: pod }
zones:
  - name: node-0
    type: Node
    resources:
      - { name: cpu, capacity: 48, allocatable: 48, available: 40 }
      - { name: memory, capacity: 512Gi, allocatable: 512Gi, available: 448Gi }
      - { name: nvidia.com/gpu, capacity: 4, allocatable: 4, available: 3 }
  - name: node-1
    type: Node
    resources:
      - { name: cpu, capacity: 48, allocatable: 48, available: 40 }
      - { name: memory, capacity: 512Gi, allocatable: 512Gi, available: 448Gi }
      - { name: nvidia.com/gpu, capacity: 4, allocatable: 4, available: 3 }
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-a2
  labels: { example.com/rack: r1, kubernetes.io/hostname: gpu-a2 }
status:
  allocatable: { cpu: 96, memory: 1Ti, nvidia.com/gpu: 8, pods: 110 }
---
apiVersion: topology.node.k8s.io/v1alpha2
kind: NodeResourceTopology
metadata: { name: gpu-a2 }
attributes:
  - { name: topologyManagerPolicy, value: single-numa-node }
  - { name: topologyManagerScope, value: pod }
zones:
  - name: node-0
    type: Node
    resources:
      - { name: cpu, capacity: 48, allocatable: 48, available: 40 }
      - { name: memory, capacity: 512Gi, allocatable: 512Gi, available: 448Gi }
      - { name: nvidia.com/gpu, capacity: 4, allocatable: 4, available: 3 }
  - name: node-1
    type: Node
    resources:
      - { name: cpu, capacity: 48, allocatable: 48, available: 40 }
      - { name: memory, capacity: 512Gi, allocatable: 512Gi, available: 448Gi }
      - { name: nvidia.com/gpu, capacity: 4, allocatable: 4, available: 3 }
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-a3
  labels: { example.com/rack: r1, kubernetes.io/hostname: gpu-a3 }
status:
  allocatable: { cpu: 96, memory: 1Ti, nvidia.com/gpu: 8, pods: 110 }
---
apiVersion: topology.node.k8s.io/v1alpha2
kind: NodeResourceTopology
metadata: { name: gpu-a3 }
attributes:
  - { name: topologyManagerPolicy, value: single-numa-node }
  - { name: topologyManagerScope, value: pod }
zones:
  - name: node-0
    type: Node
    resources:
      - { name: cpu, capacity: 48, allocatable: 48, available: 48 }
      - { name: memory, capacity: 512Gi, allocatable: 512Gi, available: 512Gi }
      - { name: nvidia.com/gpu, capacity: 4, allocatable: 4, available: 4 }
  - name: node-1
    type: Node
    resources:
      - { name: cpu, capacity: 48, allocatable: 48, available: 40 }
      - { name: memory, capacity: 512Gi, allocatable: 512Gi, available: 448Gi }
      - { name: nvidia.com/gpu, capacity: 4, allocatable: 4, available: 3 }
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-b1
  labels: { example.com/rack: r2, kubernetes.io/hostname: gpu-b1 }
status:
  allocatable: { cpu: 96, memory: 1Ti, nvidia.com/gpu: 8, pods: 110 }
---
apiVersion: topology.node.k8s.io/v1alpha2
kind: NodeResourceTopology
metadata: { name: gpu-b1 }
attributes:
  - { name: topologyManagerPolicy, value: single-numa-node }
  - { name: topologyManagerScope, value: pod }
zones:
  - name: node-0
    type: Node
    resources:
      - { name: cpu, capacity: 48, allocatable: 48, available: 48 }
      - { name: memory, capacity: 512Gi, allocatable: 512Gi, available: 512Gi }
      - { name: nvidia.com/gpu, capacity: 4, allocatable: 4, available: 4 }
  - name: node-1
    type: Node
    resources:
      - { name: cpu, capacity: 48, allocatable: 48, available: 48 }
      - { name: memory, capacity: 512Gi, allocatable: 512Gi, available: 512Gi }
      - { name: nvidia.com/gpu, capacity: 4, allocatable: 4, available: 4 }
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-b2
  labels: { example.com/rack: r2, kubernetes.io/hostname: gpu-b2 }
status:
  allocatable: { cpu: 96, memory: 1Ti, nvidia.com/gpu: 8, pods: 110 }
---
apiVersion: topology.node.k8s.io/v1alpha2
kind: NodeResourceTopology
metadata: { name: gpu-b2 }
attributes:
  - { name: topologyManagerPolicy, value: single-numa-node }
  - { name: topologyManagerScope, value: pod }
zones:
  - name: node-0
    type: Node
    resources:
      - { name: cpu, capacity: 48, allocatable: 48, available: 32 }
      - { name: memory, capacity: 512Gi, allocatable: 512Gi, available: 384Gi }
      - { name: nvidia.com/gpu, capacity: 4, allocatable: 4, available: 2 }
  - name: node-1
    type: Node
    resources:
      - { name: cpu, capacity: 48, allocatable: 48, available: 48 }
      - { name: memory, capacity: 512Gi, allocatable: 512Gi, available: 512Gi }
      - { name: nvidia.com/gpu, capacity: 4, allocatable: 4, available: 4 }
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-b3
  labels: { example.com/rack: r2, kubernetes.io/hostname: gpu-b3 }
status:
  allocatable: { cpu: 96, memory: 1Ti, nvidia.com/gpu: 8, pods: 110 }
---
apiVersion: topology.node.k8s.io/v1alpha2
kind: NodeResourceTopology
metadata: { name: gpu-b3 }
attributes:
  - { name: topologyManagerPolicy, value: single-numa-node }
  - { name: topologyManagerScope, value: pod }
zones:
  - name: node-0
    type: Node
    resources:
      - { name: cpu, capacity: 48, allocatable: 48, available: 16 }
      - { name: memory, capacity: 512Gi, allocatable: 512Gi, available: 256Gi }
      - { name: nvidia.com/gpu, capacity: 4, allocatable: 4, available: 0 }
  - name: node-1
    type: Node
    resources:
      - { name: cpu, capacity: 48, allocatable: 48, available: 32 }
      - { name: memory, capacity: 512Gi, allocatable: 512Gi, available: 384Gi }
      - { name: nvidia.com/gpu, capacity: 4, allocatable: 4, available: 2 }
