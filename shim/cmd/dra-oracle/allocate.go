package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/kubernetes/pkg/scheduler/framework/parallelize"
)

// filterTimeout is how long kube-scheduler searches one node.
const filterTimeout = 10 * time.Second

// newAllocator serves one pod, as an allocator remembers which counters were free.
func (c *cluster) newAllocator(ctx context.Context) (structured.Allocator, error) {
	features := structured.Features{
		AdminAccess:          true,
		PrioritizedList:      true,
		PartitionableDevices: true,
		DeviceTaints:         true,
		ConsumableCapacity:   c.consumableCapacity,
	}
	return structured.NewAllocator(ctx, features, c.held, c.classes, c.slices, selectors)
}

func allocate(
	ctx context.Context, allocator structured.Allocator, node *v1.Node, claims []*resourceapi.ResourceClaim,
) (results []resourceapi.AllocationResult, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the allocator panicked on %s: %v", node.Name, cause)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, filterTimeout)
	defer cancel()
	return allocator.Allocate(ctx, node, claims)
}

// fitEverywhere answers for every node, with the first node's error if any has one.
func (c *cluster) fitEverywhere(ctx context.Context, names []string, repeat int) (answer response, err error) {
	claims, err := c.unallocated(names)
	if err != nil {
		return answer, err
	}
	results, errs := make([][]resourceapi.AllocationResult, len(c.nodes)), make([]error, len(c.nodes))
	workers := parallelize.NewParallelizer(parallelize.DefaultParallelism)
	// Round 0 compiles the selectors, and is not timed.
	for round := range max(1, repeat) + 1 {
		allocator, err := c.newAllocator(ctx)
		if err != nil {
			return answer, err
		}
		start := time.Now()
		workers.Until(ctx, len(c.nodes), func(i int) {
			results[i], errs[i] = allocate(ctx, allocator, c.nodes[i], claims)
		}, "Filter")
		if seconds := time.Since(start).Seconds(); round == 1 || seconds < answer.Seconds {
			answer.Seconds = seconds
		}
	}
	answer.Nodes = map[string][]resourceapi.AllocationResult{}
	for i, node := range c.nodes {
		answer.Nodes[node.Name] = results[i]
	}
	return answer, cmp.Or(errs...)
}

// placeInTurn puts each pod on the first node that allocates. An error leaves that pod out, and the first is returned.
func (c *cluster) placeInTurn(ctx context.Context, pods [][]string) (answer response, firstErr error) {
	for _, names := range pods {
		node, results, err := c.placeFirstFit(ctx, names)
		answer.Placed, answer.Allocations = append(answer.Placed, node), append(answer.Allocations, results)
		firstErr = cmp.Or(firstErr, err)
	}
	return answer, firstErr
}

func (c *cluster) placeFirstFit(ctx context.Context, names []string) (*string, []resourceapi.AllocationResult, error) {
	claims, err := c.unallocated(names)
	if err != nil {
		return nil, nil, err
	}
	allocator, err := c.newAllocator(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, node := range c.nodes {
		results, err := allocate(ctx, allocator, node, claims)
		if err != nil {
			return nil, nil, err
		}
		if results == nil {
			continue
		}
		for i := range results {
			claims[i].Status.Allocation = &results[i]
			c.hold(results[i])
		}
		return &node.Name, results, nil
	}
	return nil, nil, nil
}
