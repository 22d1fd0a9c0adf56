package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"unsafe"

	cadvisorapi "github.com/google/cadvisor/info/v1"
	"google.golang.org/grpc"
	v1 "k8s.io/api/core/v1"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	"k8s.io/kubernetes/pkg/kubelet/checkpointmanager"
	"k8s.io/kubernetes/pkg/kubelet/cm/devicemanager"
	"k8s.io/kubernetes/pkg/kubelet/cm/topologymanager"
)

// The exported constructor is tied to the real kubelet's folder, which a test must not touch.
//
//go:linkname newManagerImpl k8s.io/kubernetes/pkg/kubelet/cm/devicemanager.newManagerImpl
func newManagerImpl(socket string, nodes []cadvisorapi.Node, store topologymanager.Store) (*devicemanager.ManagerImpl, error)

// deviceManager is the kubelet's, never started: it opens no socket and writes no checkpoint.
type deviceManager struct {
	*devicemanager.ManagerImpl
	activePods func() []*v1.Pod
}

func newDeviceManager(m machine, info *cadvisorapi.MachineInfo, store topologymanager.Store, activePods func() []*v1.Pod) (*deviceManager, error) {
	impl, err := newManagerImpl(filepath.Join(os.TempDir(), "unused.sock"), info.Topology, store)
	if err != nil {
		return nil, err
	}
	setField(impl, "activePods", devicemanager.ActivePodsFunc(activePods))
	setField(impl, "checkpointManager", noCheckpoints{})

	devices := map[string][]*pluginapi.Device{}
	for id, z := range m.Zones {
		for name, count := range z.Devices {
			for i := range count {
				devices[string(name)] = append(devices[string(name)], &pluginapi.Device{
					ID:       fmt.Sprintf("%d-%d", id, i),
					Health:   pluginapi.Healthy,
					Topology: &pluginapi.TopologyInfo{Nodes: []*pluginapi.NUMANode{{ID: int64(id)}}},
				})
			}
		}
	}
	for name, list := range devices {
		if err := impl.PluginConnected(name, devicePlugin{random: rand.New(rand.NewPCG(m.Seed, 0))}); err != nil {
			return nil, err
		}
		impl.PluginListAndWatchReceiver(name, &pluginapi.ListAndWatchResponse{Devices: list})
	}
	return &deviceManager{impl, activePods}, nil
}

func setField(target any, name string, value any) {
	field := reflect.ValueOf(target).Elem().FieldByName(name)
	reflect.NewAt(field.Type(), unsafe.Pointer(field.UnsafeAddr())).Elem().Set(reflect.ValueOf(value))
}

func (d *deviceManager) release(*v1.Pod) {
	d.UpdateAllocatedDevices()
}

func (d *deviceManager) zonesOf(container containerRef) (zones []int) {
	for _, devices := range d.GetDevices(container.pod, container.name) {
		for _, device := range devices {
			zones = append(zones, zoneOf(device))
		}
	}
	return zones
}

func (d *deviceManager) report(zones []zoneReport, running []containerRef) bool {
	listed := d.heldBy(running)
	for name, devices := range d.GetAllocatableDevices() {
		for id, device := range devices {
			entry := zones[zoneOf(device)][v1.ResourceName(name)]
			entry.Capacity++
			entry.Allocatable++
			if !listed[name+id] {
				entry.Available++
			}
			zones[zoneOf(device)][v1.ResourceName(name)] = entry
		}
	}
	var all []containerRef
	for _, pod := range d.activePods() {
		for container := range containersOf(pod) {
			all = append(all, containerRef{string(pod.UID), container.Name})
		}
	}
	return len(d.heldBy(all)) > len(listed)
}

func (d *deviceManager) heldBy(containers []containerRef) map[string]bool {
	held := map[string]bool{}
	for _, container := range containers {
		for name, devices := range d.GetDevices(container.pod, container.name) {
			for id := range devices {
				held[name+id] = true
			}
		}
	}
	return held
}

func zoneOf(device *pluginapi.Device) int {
	return int(device.Topology.Nodes[0].ID)
}

type noCheckpoints struct {
	checkpointmanager.CheckpointManager
}

func (noCheckpoints) CreateCheckpoint(string, checkpointmanager.Checkpoint) error { return nil }

// devicePlugin picks at random among the devices that the kubelet allows, as a vendor's plugin might.
type devicePlugin struct {
	pluginapi.DevicePluginClient
	random *rand.Rand
}

func (p devicePlugin) API() pluginapi.DevicePluginClient { return p }
func (devicePlugin) Resource() string                    { return "" }
func (devicePlugin) SocketPath() string                  { return "" }

func (devicePlugin) GetDevicePluginOptions(context.Context, *pluginapi.Empty, ...grpc.CallOption) (*pluginapi.DevicePluginOptions, error) {
	return &pluginapi.DevicePluginOptions{GetPreferredAllocationAvailable: true}, nil
}

func (p devicePlugin) GetPreferredAllocation(_ context.Context, request *pluginapi.PreferredAllocationRequest, _ ...grpc.CallOption) (*pluginapi.PreferredAllocationResponse, error) {
	wanted := request.ContainerRequests[0]
	others := slices.DeleteFunc(slices.Sorted(slices.Values(wanted.AvailableDeviceIDs)), func(id string) bool {
		return slices.Contains(wanted.MustIncludeDeviceIDs, id)
	})
	p.random.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	chosen := append(wanted.MustIncludeDeviceIDs, others...)[:wanted.AllocationSize]
	return &pluginapi.PreferredAllocationResponse{
		ContainerResponses: []*pluginapi.ContainerPreferredAllocationResponse{{DeviceIDs: chosen}},
	}, nil
}

func (devicePlugin) Allocate(context.Context, *pluginapi.AllocateRequest, ...grpc.CallOption) (*pluginapi.AllocateResponse, error) {
	return &pluginapi.AllocateResponse{ContainerResponses: []*pluginapi.ContainerAllocateResponse{{}}}, nil
}
