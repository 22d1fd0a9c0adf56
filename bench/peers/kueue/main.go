// Command kueue places gangs with Kueue's topology-aware scheduling. It reads one instance a line, and answers each.
package main

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	cache "sigs.k8s.io/kueue/pkg/cache/scheduler"
	"sigs.k8s.io/kueue/pkg/resources"
	testing "sigs.k8s.io/kueue/pkg/util/testing"
)

const name = "default"

type instance struct {
	Levels []string
	Nodes  []*corev1.Node
	Pods   []*corev1.Pod
	// Each is a workload's pod sets, and is placed by itself.
	Workloads [][]kueue.PodSet
	// How long each is timed for.
	Seconds float64
}

type answer struct {
	// By pod set and node: how many pods. Empty if the workload was refused.
	Pods    map[kueue.PodSetReference]map[string]int32 `json:"pods"`
	Seconds float64                                    `json:"seconds"`
}

func main() {
	ctrl.SetLogger(logr.Discard())
	for input := json.NewDecoder(os.Stdin); input.More(); {
		var given instance
		check(input.Decode(&given))
		flavor := snapshotOf(given)
		answers := []answer{}
		for _, podSets := range given.Workloads {
			answers = append(answers, place(flavor, podSets, given.Seconds))
		}
		check(json.NewEncoder(os.Stdout).Encode(answers))
	}
}

func snapshotOf(given instance) *cache.TASFlavorSnapshot {
	ctx, log, meta := context.Background(), logr.Discard(), metav1.ObjectMeta{Name: name}
	state := cache.New(testing.NewFakeClient())
	topology := &kueue.Topology{ObjectMeta: meta}
	for _, key := range given.Levels {
		topology.Spec.Levels = append(topology.Spec.Levels, kueue.TopologyLevel{NodeLabel: key})
	}
	state.AddOrUpdateTopology(log, topology)
	state.AddOrUpdateResourceFlavor(log, &kueue.ResourceFlavor{ObjectMeta: meta, Spec: kueue.ResourceFlavorSpec{TopologyName: ptr.To[kueue.TopologyReference](name)}})
	group := kueue.ResourceGroup{
		CoveredResources: []corev1.ResourceName{corev1.ResourceCPU},
		Flavors:          []kueue.FlavorQuotas{{Name: name, Resources: []kueue.ResourceQuota{{Name: corev1.ResourceCPU}}}},
	}
	check(state.AddClusterQueue(ctx, &kueue.ClusterQueue{ObjectMeta: meta, Spec: kueue.ClusterQueueSpec{ResourceGroups: []kueue.ResourceGroup{group}}}))
	for _, node := range given.Nodes {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		state.TASCache().SyncNode(node)
	}
	for _, pod := range given.Pods {
		state.TASCache().Update(pod, log)
	}
	snapshot, err := state.Snapshot(ctx)
	check(err)
	return snapshot.ClusterQueue(name).TASFlavors[name]
}

// place times the search alone, on a snapshot that exists already.
func place(flavor *cache.TASFlavorSnapshot, podSets []kueue.PodSet, seconds float64) answer {
	var requests cache.FlavorTASRequests
	for i := range podSets {
		set := &podSets[i]
		requests = append(requests, cache.TASPodSetRequests{
			PodSet:            set,
			SinglePodRequests: resources.NewRequestsFromPodSpec(&set.Template.Spec),
			Count:             set.Count,
			Flavor:            name,
			PodSetGroupName:   set.TopologyRequest.PodSetGroupName,
		})
	}
	var times []float64
	var result cache.TASAssignmentsResult
	for start := time.Now(); len(times) == 0 || time.Since(start).Seconds() < seconds; {
		began := time.Now()
		result = flavor.FindTopologyAssignmentsForFlavor(context.Background(), requests)
		times = append(times, time.Since(began).Seconds())
	}
	slices.Sort(times)
	made := answer{Pods: map[kueue.PodSetReference]map[string]int32{}, Seconds: times[len(times)/2]}
	if result.Failure() != nil {
		return made
	}
	for set, own := range result {
		made.Pods[set] = map[string]int32{}
		for _, domain := range own.TopologyAssignment.Domains {
			made.Pods[set][domain.Values[len(domain.Values)-1]] += domain.Count
		}
	}
	return made
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
