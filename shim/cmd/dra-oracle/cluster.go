package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
	defaults "k8s.io/kubernetes/pkg/apis/resource/v1"
	"k8s.io/utils/ptr"
)

type cluster struct {
	nodes              []*v1.Node
	classes            classList
	slices             []*resourceapi.ResourceSlice
	claims             map[string]*resourceapi.ResourceClaim
	held               structured.AllocatedState
	consumableCapacity bool
}

type classList []*resourceapi.DeviceClass

func (classes classList) List() ([]*resourceapi.DeviceClass, error) { return classes, nil }

func (classes classList) Get(name string) (*resourceapi.DeviceClass, error) {
	for _, class := range classes {
		if class.Name == name {
			return class, nil
		}
	}
	return nil, fmt.Errorf("no device class %q", name)
}

// readCluster skips objects of other kinds, and fills in defaults as the API server would.
func readCluster(objects []json.RawMessage) (*cluster, error) {
	c := &cluster{
		claims: map[string]*resourceapi.ResourceClaim{},
		held: structured.AllocatedState{
			AllocatedDevices:         sets.New[structured.DeviceID](),
			AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
			AggregatedCapacity:       structured.NewConsumedCapacityCollection(),
		},
	}
	var claims []*resourceapi.ResourceClaim
	for _, object := range objects {
		var header metav1.TypeMeta
		err := json.Unmarshal(object, &header)
		switch header.Kind {
		case "Node":
			c.nodes, err = appendDecoded(c.nodes, object)
		case "DeviceClass":
			c.classes, err = appendDecoded(c.classes, object)
		case "ResourceSlice":
			c.slices, err = appendDecoded(c.slices, object)
		case "ResourceClaim":
			claims, err = appendDecoded(claims, object)
		}
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(c.nodes, func(a, b *v1.Node) int { return strings.Compare(a.Name, b.Name) })
	shareEqualAttributes(c.slices)
	for _, claim := range claims {
		defaults.SetObjectDefaults_ResourceClaim(claim)
		c.claims[cmp.Or(claim.Namespace, "default")+"/"+claim.Name] = claim
		if claim.Status.Allocation != nil {
			c.hold(*claim.Status.Allocation)
		}
	}
	return c, nil
}

func appendDecoded[T any](list []*T, object json.RawMessage) ([]*T, error) {
	decoded := new(T)
	return append(list, decoded), json.Unmarshal(object, decoded)
}

// shareEqualAttributes gives equal values one address. For distinctAttribute, 1.34 compares addresses, and would
// otherwise take any two devices as distinct.
func shareEqualAttributes(all []*resourceapi.ResourceSlice) {
	first := map[string]resourceapi.DeviceAttribute{}
	for _, slice := range all {
		for _, device := range slice.Spec.Devices {
			for name, attribute := range device.Attributes {
				value := attribute.String()
				if _, seen := first[value]; !seen {
					first[value] = attribute
				}
				device.Attributes[name] = first[value]
			}
		}
	}
}

func (c *cluster) hold(allocation resourceapi.AllocationResult) {
	for _, result := range allocation.Devices.Results {
		id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device)
		switch {
		case ptr.Deref(result.AdminAccess, false):
		case result.ShareID == nil:
			c.held.AllocatedDevices.Insert(id)
		default:
			c.held.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, result.ShareID))
			c.held.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
		}
	}
}

func (c *cluster) unallocated(names []string) ([]*resourceapi.ResourceClaim, error) {
	claims := make([]*resourceapi.ResourceClaim, len(names))
	for i, name := range names {
		claims[i] = cmp.Or(c.claims[name], c.claims["default/"+name])
		if claims[i] == nil || claims[i].Status.Allocation != nil {
			return nil, fmt.Errorf("no unallocated claim %q", name)
		}
	}
	return claims, nil
}
