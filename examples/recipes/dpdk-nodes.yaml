# Both nodes have enough of everything in total. On edge-1, the zone with the NIC has only 4 CPUs free.
apiVersion: v1
kind: Node
metadata: { name: edge-1 }
status:
  allocatable: { cpu: 32, memory: 128Gi, hugepages-1Gi: 32Gi, intel.com/sriov_dpdk: 4, pods: 110 }
---
apiVersion: topology.node.k8s.io/v1alpha2
kind: NodeResourceTopology
metadata: { name: edge-1 }
attributes:
  - { name: topologyManagerPolicy, value: single-numa-node }
  - { name: topologyManagerScope, value: pod }
zones:
  - name: node-0
    type: Node
    resources:
      - { name: cpu, capacity: 16, allocatable: 16, available: 16 }
      - { name: memory, capacity: 64Gi, allocatable: 64Gi, available: 64Gi }
      - { name: hugepages-1Gi, capacity: 16Gi, allocatable: 16Gi, available: 16Gi }
  - name: node-1
    type: Node
    resources:
      - { name: cpu, capacity: 16, allocatable: 16, available: 4 }
      - { name: memory, capacity: 64Gi, allocatable: 64Gi, available: 64Gi }
      - { name: hugepages-1Gi, capacity: 16Gi, allocatable: 16Gi, available: 16Gi }
      - { name: intel.com/sriov_dpdk, capacity: 4, allocatable: 4, available: 4 }
---
apiVersion: v1
kind: Node
metadata: { name: edge-2 }
status:
  allocatable: { cpu: 32, memory: 128Gi, hugepages-1Gi: 32Gi, intel.com/sriov_dpdk: 4, pods: 110 }
---
apiVersion: topology.node.k8s.io/v1alpha2
kind: NodeResourceTopology
metadata: { name: edge-2 }
attributes:
  - { name: topologyManagerPolicy, value: single-numa-node }
  - { name: topologyManagerScope, value: pod }
zones:
  - name: node-0
    type: Node
    resources:
      - { name: cpu, capacity: 16, allocatable: 16, available: 16 }
      - { name: memory, capacity: 64Gi, allocatable: 64Gi, available: 64Gi }
      - { name: hugepages-1Gi, capacity: 16Gi, allocatable: 16Gi, available: 16Gi }
  - name: node-1
    type: Node
    resources:
      - { name: cpu, capacity: 16, allocatable: 16, available: 12 }
      - { name: memory, capacity: 64Gi, allocatable: 64Gi, available: 64Gi }
      - { name: hugepages-1Gi, capacity: 16Gi, allocatable: 16Gi, available: 16Gi }
      - { name: intel.com/sriov_dpdk, capacity: 4, allocatable: 4, available: 4 }
