// Command plugins is kube-scheduler with scheduler-plugins' Coscheduling and NodeResourceTopologyMatch. With the
// arguments `score KUBECONFIG` it instead times the latter on every node of that cluster, for the pod on standard input.
package main

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/component-base/cli"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	schedconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
	"sigs.k8s.io/scheduler-plugins/apis/config"
	_ "sigs.k8s.io/scheduler-plugins/apis/config/scheme"
	"sigs.k8s.io/scheduler-plugins/pkg/coscheduling"
	nrt "sigs.k8s.io/scheduler-plugins/pkg/noderesourcetopology"
)

func main() {
	if len(os.Args) == 3 && os.Args[1] == "score" {
		score(os.Args[2])
		return
	}
	os.Exit(cli.Run(app.NewSchedulerCommand(app.WithPlugin(coscheduling.Name, coscheduling.New), app.WithPlugin(nrt.Name, nrt.New))))
}

// score runs as the scheduler would, on its parallelizer, and with the plugin's cache on so that no node costs a request.
func score(kubeconfig string) {
	ctx := context.Background()
	metrics.Register()
	var pod v1.Pod
	must(0, json.NewDecoder(os.Stdin).Decode(&pod))
	rest := must(clientcmd.BuildConfigFromFlags("", kubeconfig))
	client := must(kubernetes.NewForConfig(rest))
	handle := must(runtime.NewFramework(ctx, nil, nil, runtime.WithKubeConfig(rest), runtime.WithClientSet(client),
		runtime.WithInformerFactory(informers.NewSharedInformerFactory(client, 0))))
	weights := []schedconfig.ResourceSpec{{Name: "cpu", Weight: 1}, {Name: "memory", Weight: 1}}
	args := &config.NodeResourceTopologyMatchArgs{
		ScoringStrategy:          config.ScoringStrategy{Type: config.MostAllocated, Resources: weights},
		CacheResyncPeriodSeconds: 3600,
	}
	plugin := must(nrt.New(ctx, args, handle)).(*nrt.TopologyMatch)
	var infos []*framework.NodeInfo
	for _, node := range must(client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})).Items {
		infos = append(infos, framework.NewNodeInfo())
		infos[len(infos)-1].SetNode(&node)
	}

	fits := make([]bool, len(infos))
	var times []float64
	for start := time.Now(); len(times) < 5 || time.Since(start) < 2*time.Second; {
		began, state := time.Now(), framework.NewCycleState()
		handle.Parallelizer().Until(ctx, len(infos), func(i int) {
			if fits[i] = plugin.Filter(ctx, state, &pod, infos[i]).IsSuccess(); fits[i] {
				plugin.Score(ctx, state, &pod, infos[i])
			}
		}, "score")
		times = append(times, time.Since(began).Seconds())
	}
	slices.Sort(times)
	feasible := len(slices.DeleteFunc(fits, func(fit bool) bool { return !fit }))
	must(0, json.NewEncoder(os.Stdout).Encode(map[string]any{"seconds": times[len(times)/2], "feasible": feasible}))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
