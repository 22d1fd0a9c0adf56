package main

import (
	"context"

	cadvisorapi "github.com/google/cadvisor/info/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/kubelet/cm/memorymanager"
	"k8s.io/kubernetes/pkg/kubelet/cm/memorymanager/state"
	"k8s.io/kubernetes/pkg/kubelet/cm/topologymanager"
)

// memoryManager is the kubelet's Static policy, with its state in memory.
type memoryManager struct {
	policy memorymanager.Policy
	state  state.State
}

func newMemoryManager(m machine, info *cadvisorapi.MachineInfo, store topologymanager.Store) (*memoryManager, error) {
	reserved := map[int]map[v1.ResourceName]uint64{}
	for id, z := range m.Zones {
		reserved[id] = map[v1.ResourceName]uint64{v1.ResourceMemory: z.ReservedMemory * gibibyte}
	}
	policy, err := memorymanager.NewPolicyStatic(context.Background(), info, reserved, store)
	if err != nil {
		return nil, err
	}
	manager := &memoryManager{policy, state.NewMemoryState(klog.Background())}
	return manager, policy.Start(context.Background(), manager.state)
}

func (m *memoryManager) GetTopologyHints(pod *v1.Pod, container *v1.Container) map[string][]topologymanager.TopologyHint {
	return m.policy.GetTopologyHints(context.Background(), m.state, pod, container)
}

func (m *memoryManager) GetPodTopologyHints(pod *v1.Pod) map[string][]topologymanager.TopologyHint {
	return m.policy.GetPodTopologyHints(context.Background(), m.state, pod)
}

func (m *memoryManager) Allocate(pod *v1.Pod, container *v1.Container) error {
	return m.policy.Allocate(context.Background(), m.state, pod, container)
}

func (m *memoryManager) release(pod *v1.Pod) {
	for container := range containersOf(pod) {
		m.releaseContainer(containerRef{string(pod.UID), container.Name})
	}
}

func (m *memoryManager) releaseContainer(container containerRef) {
	m.policy.RemoveContainer(context.Background(), m.state, container.pod, container.name)
}

func (m *memoryManager) zonesOf(container containerRef) (zones []int) {
	for _, block := range m.state.GetMemoryBlocks(container.pod, container.name) {
		zones = append(zones, block.NUMAAffinity...)
	}
	return zones
}

func (m *memoryManager) report(zones []zoneReport, _ []containerRef) bool {
	for id, node := range m.state.GetMachineState() {
		for name, table := range node.MemoryMap {
			if table.Allocatable > 0 {
				zones[id][name] = amounts{int64(table.TotalMemSize), int64(table.Allocatable), int64(table.Free)}
			}
		}
	}
	return false
}

func (m *memoryManager) hasWideGroup() bool {
	for _, node := range m.state.GetMachineState() {
		if len(node.Cells) > 1 {
			return true
		}
	}
	return false
}
