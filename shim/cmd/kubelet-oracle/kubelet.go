package main

import (
	"iter"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	corev1 "k8s.io/kubernetes/pkg/apis/core/v1"
	"k8s.io/kubernetes/pkg/kubelet/cm/topologymanager"
	"k8s.io/kubernetes/pkg/kubelet/lifecycle"
)

// manager is one of the three that give hints and allocate.
type manager interface {
	topologymanager.HintProvider
	release(pod *v1.Pod)
	// report adds its resources to each zone as an exporter would, and says whether more is in use than that shows.
	report(zones []zoneReport, running []containerRef) (hasLeftovers bool)
	zonesOf(container containerRef) []int
}

type containerRef struct{ pod, name string }

// amounts has CPUs and devices as counts, and memory in bytes.
type amounts struct {
	Capacity    int64 `json:"capacity"`
	Allocatable int64 `json:"allocatable"`
	Available   int64 `json:"available"`
}

type zoneReport map[v1.ResourceName]amounts

type report struct {
	Zones []zoneReport `json:"zones"`
	// What the zones cannot show: CPUs or devices of finished init containers, and memory that spans zones.
	HasLeftovers  bool `json:"hasLeftovers"`
	HasWideMemory bool `json:"hasWideMemory"`
}

type kubelet struct {
	machine  machine
	topology topologymanager.Manager
	managers []manager
	cpus     *cpuManager
	memory   *memoryManager
	pods     map[types.UID]*v1.Pod
}

type verdict struct {
	Admitted bool   `json:"admitted"`
	Reason   string `json:"reason,omitempty"`
	Message  string `json:"message,omitempty"`
	// SkippedReuse is set if a container got free CPUs although an init container had left some for it.
	SkippedReuse bool `json:"skippedReuse"`
	// Split is set if a container's CPUs or devices were not confined to one zone by its hint, and SplitBeforeLast if
	// that was not the last container.
	Split           bool `json:"split"`
	SplitBeforeLast bool `json:"splitBeforeLast"`
	// By container: the topology manager's choice, and the zones that its resources came from.
	Hints map[string][]int `json:"hints"`
	Used  map[string][]int `json:"used"`
}

func boot(m machine) (*kubelet, error) {
	info, reservedCPUs := m.describe()
	options := map[string]string{}
	if m.PreferClosest {
		options[topologymanager.PreferClosestNUMANodes] = "true"
	}
	topology, err := topologymanager.NewManager(info.Topology, m.Policy, m.Scope, options)
	if err != nil {
		return nil, err
	}
	k := &kubelet{machine: m, topology: topology, pods: map[types.UID]*v1.Pod{}}
	// In the kubelet's order.
	devices, err := newDeviceManager(m, info, topology, func() []*v1.Pod { return slices.Collect(maps.Values(k.pods)) })
	if err != nil {
		return nil, err
	}
	k.managers = []manager{devices}
	if m.StaticCPUs {
		if k.cpus, err = newCPUManager(m, info, reservedCPUs, topology); err != nil {
			return nil, err
		}
		k.managers = append(k.managers, k.cpus)
	}
	if m.StaticMemory {
		if k.memory, err = newMemoryManager(m, info, topology); err != nil {
			return nil, err
		}
		k.managers = append(k.managers, k.memory)
	}
	for _, provider := range k.managers {
		topology.AddHintProvider(provider)
	}
	return k, nil
}

func (k *kubelet) admit(pod *v1.Pod) *verdict {
	corev1.SetObjectDefaults_Pod(pod)
	k.pods[pod.UID] = pod
	result := k.topology.Admit(&lifecycle.PodAdmitAttributes{Pod: pod})
	answer := &verdict{
		Admitted:     result.Admit,
		Reason:       result.Reason,
		Message:      result.Message,
		SkippedReuse: k.cpus != nil && k.cpus.skippedReuse(pod),
		Hints:        map[string][]int{},
		Used:         map[string][]int{},
	}
	isAligning := len(k.machine.Zones) > 1 && k.machine.Policy != topologymanager.PolicyNone
	for container := range containersOf(pod) {
		answer.SplitBeforeLast = answer.Split
		var hint, used []int
		if mask := k.topology.GetAffinity(string(pod.UID), container.Name).NUMANodeAffinity; mask != nil {
			hint = mask.GetBits()
		}
		for _, m := range k.managers {
			zones := m.zonesOf(containerRef{string(pod.UID), container.Name})
			used = append(used, zones...)
			isLoose := func(zone int) bool { return isAligning && !slices.Equal(hint, []int{zone}) }
			answer.Split = answer.Split || (m != manager(k.memory) && slices.ContainsFunc(zones, isLoose))
		}
		slices.Sort(used)
		answer.Hints[container.Name], answer.Used[container.Name] = hint, slices.Compact(used)
	}
	if !result.Admit {
		k.remove(pod.UID)
	}
	return answer
}

func (k *kubelet) remove(uid types.UID) {
	pod := k.pods[uid]
	if pod == nil {
		return
	}
	delete(k.pods, uid)
	for _, m := range k.managers {
		m.release(pod)
	}
}

// start runs the pod's init containers to their end, which frees their memory but not their CPUs and devices.
func (k *kubelet) start(uid types.UID) {
	if pod := k.pods[uid]; pod != nil && k.memory != nil {
		for _, container := range pod.Spec.InitContainers {
			if !podutil.IsRestartableInitContainer(&container) {
				k.memory.releaseContainer(containerRef{string(uid), container.Name})
			}
		}
	}
}

// report follows the pod-resources API, which lists app containers and sidecars only.
func (k *kubelet) report() (r report) {
	var running []containerRef
	for _, pod := range k.pods {
		for container, kind := range containersOf(pod) {
			if kind == podutil.Containers || podutil.IsRestartableInitContainer(container) {
				running = append(running, containerRef{string(pod.UID), container.Name})
			}
		}
	}
	for _, z := range k.machine.Zones {
		r.Zones = append(r.Zones, zoneReport{v1.ResourceCPU: {Capacity: int64(z.CPUs)}})
	}
	for _, m := range k.managers {
		r.HasLeftovers = m.report(r.Zones, running) || r.HasLeftovers
	}
	r.HasWideMemory = k.memory != nil && k.memory.hasWideGroup()
	return r
}

func containersOf(pod *v1.Pod) iter.Seq2[*v1.Container, podutil.ContainerType] {
	return podutil.ContainerIter(&pod.Spec, podutil.InitContainers|podutil.Containers)
}
