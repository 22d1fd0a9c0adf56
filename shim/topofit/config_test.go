package topofit

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"

	pb "topofit.io/shim/internal/topofitv1"
)

func parsed[T any](t *testing.T, text string) *T {
	t.Helper()
	var value T
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return &value
}

func TestBadArgumentsNameTheirField(t *testing.T) {
	for args, want := range map[string]string{
		`{"adress": "a:1"}`:                       `unknown field "adress"`,
		`{"address": ""}`:                         "address: expected HOST:PORT",
		`{"address": "a:1, b"}`:                   `address: expected HOST:PORT, not "b"`,
		`{"gangTimeout": "1h"}`:                   "gangTimeout must be",
		`{"callTimeout": "0s"}`:                   "callTimeout must be",
		`{"certFile": "a"}`:                       "certFile and keyFile go together",
		`{"caFile": "absent.crt"}`:                "caFile: open absent.crt",
		`{"caFile": "args.go"}`:                   "holds no PEM certificate",
		`{"caFile": "ca.crt", "plaintext": true}`: "plaintext cannot be used",
	} {
		if _, err := readArgs(&runtime.Unknown{Raw: []byte(args)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestDefaults(t *testing.T) {
	const enabled = "plugins: {multiPoint: {enabled: [{name: Topofit}]}}"
	for config, want := range map[string]string{
		"{}":                             "topofit topofit-scheduler true",
		"profiles: [{" + enabled + "}]":  "default-scheduler kube-scheduler true",
		"profiles: [{schedulerName: x}]": "x topofit-scheduler false",
		"{leaderElection: {resourceName: mine}, profiles: [{schedulerName: x, " + enabled + "}]}": "x mine true",
	} {
		made := parsed[configv1.KubeSchedulerConfiguration](t, config)
		setDefaults(made)
		profile := made.Profiles[0]
		isFirst := func(set configv1.PluginSet) bool { return len(set.Enabled) > 0 && isTopofit(set.Enabled[0]) }
		got := fmt.Sprintf("%s %s %t", *profile.SchedulerName, made.LeaderElection.ResourceName,
			isFirst(profile.Plugins.PostFilter) && isFirst(profile.Plugins.Bind))
		if got != want {
			t.Errorf("%s: got %q, want %q", config, got, want)
		}
	}
}

func TestWhichLonePodsNeedTheService(t *testing.T) {
	aligning := func(resources ...string) *pb.Standing { return &pb.Standing{AlignedResources: resources} }
	for _, c := range []struct {
		name, amounts string
		standing      *pb.Standing
		want          bool
	}{
		{"whole CPUs", "{cpu: 2, memory: 1Gi}", aligning("cpu"), true},
		{"fractional CPUs", "{cpu: 1500m, memory: 1Gi}", aligning("cpu"), false},
		{"fractional CPUs with pinned memory", "{cpu: 1500m, memory: 1Gi}", aligning("memory"), true},
		{"not Guaranteed", "{cpu: 2}", aligning("cpu", "memory"), false},
		{"a device in any class", "{example.com/gpu: 1}", aligning("example.com/gpu"), true},
		{"a device that no zone lists", "{example.com/gpu: 1}", aligning("cpu"), false},
		{"a device before the service has answered", "{example.com/gpu: 1}", nil, true},
		{"not Guaranteed before the service has answered", "{cpu: 2}", nil, false},
	} {
		pod := parsed[v1.Pod](t, fmt.Sprintf("spec: {containers: [{resources: {limits: %s, requests: %[1]s}}]}", c.amounts))
		if got := needsService(pod, c.standing); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}
