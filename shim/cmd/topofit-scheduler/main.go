// Command topofit-scheduler is kube-scheduler with the Topofit plugin.
package main

import (
	"os"

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"
	_ "k8s.io/component-base/metrics/prometheus/clientgo"
	_ "k8s.io/component-base/metrics/prometheus/version"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"

	"topofit.io/shim/topofit"
)

func main() {
	topofit.RegisterDefaults()
	command := app.NewSchedulerCommand(app.WithPlugin(topofit.Name, topofit.New))
	command.PreRunE = followServedAPIs
	command.Use = "topofit-scheduler"
	command.Long = `kube-scheduler with the Topofit plugin, which has gangs and NUMA-aligned pods placed by "topofit serve".
Without --config, it schedules the pods whose schedulerName is "topofit", and asks the service at 127.0.0.1:7443.`
	os.Exit(cli.Run(command))
}
