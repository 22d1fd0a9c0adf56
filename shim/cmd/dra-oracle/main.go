// Command dra-oracle is for tests and benchmarks. It runs Kubernetes' own device allocator and selector compiler, and
// answers one JSON request per line of standard input with one line of standard output.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/go-logr/logr"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
)

// request has a Selector with its Driver and Device, or Objects with either Claims or a Sequence.
type request struct {
	Selector *string            `json:"selector"`
	Driver   string             `json:"driver"`
	Device   resourceapi.Device `json:"device"`

	Objects []json.RawMessage `json:"objects"`
	// Claims are one pod's, each as "name" or "namespace/name". Sequence has such a list for each pod.
	Claims   []string   `json:"claims"`
	Sequence [][]string `json:"sequence"`
	Repeat   int        `json:"repeat"`
	// ConsumableCapacity is on unless false. With it, 1.34 panics if a request's nth device is in a slice of fewer than n.
	ConsumableCapacity *bool `json:"consumableCapacity"`
}

type response struct {
	Error   string `json:"error,omitempty"`
	Matches *bool  `json:"matches,omitempty"`
	// Nodes has an allocation for each claim, or null where the pod does not fit.
	Nodes map[string][]resourceapi.AllocationResult `json:"nodes,omitempty"`
	// Placed has a node or null for each pod of a sequence, and Allocations has what the pod got there.
	Placed      []*string                        `json:"placed,omitempty"`
	Allocations [][]resourceapi.AllocationResult `json:"allocations,omitempty"`
	Seconds     float64                          `json:"seconds,omitempty"`
}

var selectors = cel.NewCache(1000, cel.Features{EnableConsumableCapacity: true})

func main() {
	klog.SetLogger(logr.Discard())
	// The scheduler's parallelizer counts its goroutines in a metric, which must exist.
	metrics.Register()
	if err := serve(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serve(in io.Reader, out io.Writer) error {
	requests, responses := json.NewDecoder(bufio.NewReader(in)), json.NewEncoder(out)
	for {
		var next request
		if err := requests.Decode(&next); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		answer, err := handle(context.Background(), next)
		if err != nil {
			answer.Error = err.Error()
		}
		if err := responses.Encode(answer); err != nil {
			return err
		}
	}
}

func handle(ctx context.Context, next request) (response, error) {
	if next.Selector != nil {
		return match(ctx, *next.Selector, next.Driver, next.Device)
	}
	c, err := readCluster(next.Objects)
	if err != nil {
		return response{}, err
	}
	c.consumableCapacity = next.ConsumableCapacity == nil || *next.ConsumableCapacity
	if next.Sequence != nil {
		return c.placeInTurn(ctx, next.Sequence)
	}
	return c.fitEverywhere(ctx, next.Claims, next.Repeat)
}

func match(ctx context.Context, expression, driver string, device resourceapi.Device) (response, error) {
	compiled := selectors.GetOrCompile(expression)
	if compiled.Error != nil {
		return response{}, compiled.Error
	}
	matches, _, err := compiled.DeviceMatches(ctx, cel.Device{
		Driver:                   driver,
		AllowMultipleAllocations: device.AllowMultipleAllocations,
		Attributes:               device.Attributes,
		Capacity:                 device.Capacity,
	})
	if err != nil {
		return response{}, err
	}
	return response{Matches: &matches}, nil
}
