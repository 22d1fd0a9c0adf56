package main

import (
	cadvisorapi "github.com/google/cadvisor/info/v1"
	v1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/kubelet/cm/cpumanager"
	"k8s.io/kubernetes/pkg/kubelet/cm/cpumanager/state"
	"k8s.io/kubernetes/pkg/kubelet/cm/cpumanager/topology"
	"k8s.io/kubernetes/pkg/kubelet/cm/topologymanager"
	"k8s.io/utils/cpuset"
)

// cpuManager is the kubelet's static policy, with its state in memory.
type cpuManager struct {
	policy  cpumanager.Policy
	state   state.State
	details topology.CPUDetails
}

func newCPUManager(m machine, info *cadvisorapi.MachineInfo, reserved cpuset.CPUSet, store topologymanager.Store) (*cpuManager, error) {
	layout, err := topology.Discover(info)
	if err != nil {
		return nil, err
	}
	options := map[string]string{}
	if m.FullCores {
		options[cpumanager.FullPCPUsOnlyOption] = "true"
	}
	policy, err := cpumanager.NewStaticPolicy(layout, reserved.Size(), reserved, store, options)
	if err != nil {
		return nil, err
	}
	c := &cpuManager{policy, state.NewMemoryState(), layout.CPUDetails}
	return c, policy.Start(c.state)
}

func (c *cpuManager) GetTopologyHints(pod *v1.Pod, container *v1.Container) map[string][]topologymanager.TopologyHint {
	return c.policy.GetTopologyHints(c.state, pod, container)
}

func (c *cpuManager) GetPodTopologyHints(pod *v1.Pod) map[string][]topologymanager.TopologyHint {
	return c.policy.GetPodTopologyHints(c.state, pod)
}

func (c *cpuManager) Allocate(pod *v1.Pod, container *v1.Container) error {
	return c.policy.Allocate(c.state, pod, container)
}

func (c *cpuManager) release(pod *v1.Pod) {
	for container := range containersOf(pod) {
		// The static policy's removal cannot fail.
		_ = c.policy.RemoveContainer(c.state, string(pod.UID), container.Name)
	}
}

func (c *cpuManager) zonesOf(container containerRef) []int {
	cpus, _ := c.state.GetCPUSet(container.pod, container.name)
	return c.details.KeepOnly(cpus).NUMANodes().List()
}

func (c *cpuManager) skippedReuse(pod *v1.Pod) bool {
	reusable := cpuset.New()
	for container, kind := range containersOf(pod) {
		cpus, _ := c.state.GetCPUSet(string(pod.UID), container.Name)
		if !cpus.IsSubsetOf(reusable) && !reusable.IsSubsetOf(cpus) {
			return true
		}
		if kind == podutil.InitContainers && !podutil.IsRestartableInitContainer(container) {
			reusable = reusable.Union(cpus)
		} else {
			reusable = reusable.Difference(cpus)
		}
	}
	return false
}

func (c *cpuManager) report(zones []zoneReport, running []containerRef) bool {
	allocatable := c.policy.GetAllocatableCPUs(c.state)
	free := allocatable
	for _, container := range running {
		cpus, _ := c.state.GetCPUSet(container.pod, container.name)
		free = free.Difference(cpus)
	}
	for id, zone := range zones {
		own := c.details.CPUsInNUMANodes(id)
		zone[v1.ResourceCPU] = amounts{int64(own.Size()), int64(own.Intersection(allocatable).Size()), int64(own.Intersection(free).Size())}
	}
	return !free.IsSubsetOf(c.state.GetDefaultCPUSet())
}
