package main

import (
	cadvisorapi "github.com/google/cadvisor/info/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/cpuset"
)

const gibibyte = 1 << 30

// machine is the hardware and the kubelet's configuration.
type machine struct {
	Policy         string `json:"policy"`
	Scope          string `json:"scope"`
	StaticCPUs     bool   `json:"staticCpus"`
	StaticMemory   bool   `json:"staticMemory"`
	FullCores      bool   `json:"fullCores"`
	PreferClosest  bool   `json:"preferClosest"`
	ThreadsPerCore int    `json:"threadsPerCore"`
	ZonesPerSocket int    `json:"zonesPerSocket"`
	// Seed decides which devices the plugins prefer.
	Seed  uint64 `json:"seed"`
	Zones []zone `json:"zones"`
}

// zone gives memory in gibibytes, and huge pages are of one gibibyte.
type zone struct {
	CPUs           int                     `json:"cpus"`
	ReservedCPUs   int                     `json:"reservedCpus"`
	Memory         uint64                  `json:"memory"`
	ReservedMemory uint64                  `json:"reservedMemory"`
	HugePages      uint64                  `json:"hugePages"`
	Devices        map[v1.ResourceName]int `json:"devices"`
	Distances      []uint64                `json:"distances"`
}

// describe also returns the reserved CPUs, which are the first of each zone.
func (m machine) describe() (*cadvisorapi.MachineInfo, cpuset.CPUSet) {
	threads, perSocket := max(m.ThreadsPerCore, 1), max(m.ZonesPerSocket, 1)
	info := &cadvisorapi.MachineInfo{NumSockets: (len(m.Zones) + perSocket - 1) / perSocket}
	var reserved []int
	for id, z := range m.Zones {
		node := cadvisorapi.Node{
			Id:        id,
			Memory:    (z.Memory + z.HugePages) * gibibyte,
			HugePages: []cadvisorapi.HugePagesInfo{{PageSize: gibibyte / 1024, NumPages: z.HugePages}},
			Distances: z.Distances,
		}
		for i := range z.CPUs {
			cpu := info.NumCores + i
			if i%threads == 0 {
				node.Cores = append(node.Cores, cadvisorapi.Core{Id: cpu, SocketID: id / perSocket})
			}
			core := &node.Cores[len(node.Cores)-1]
			core.Threads = append(core.Threads, cpu)
			if i < z.ReservedCPUs {
				reserved = append(reserved, cpu)
			}
		}
		info.NumCores += z.CPUs
		info.Topology = append(info.Topology, node)
	}
	return info, cpuset.New(reserved...)
}
