package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/features"
)

const (
	discoveryTimeout = 10 * time.Second
	discoveryPause   = time.Second
)

// followServedAPIs turns DRA off on a cluster that does not serve its stable API, as none before 1.34 does.
// The scheduler would otherwise wait for its caches of those kinds for ever, and bind nothing.
func followServedAPIs(command *cobra.Command, _ []string) error {
	value := func(name string) string { return command.Flags().Lookup(name).Value.String() }
	onlyPrints := value("version") != "false" || value("write-config-to") != ""
	if onlyPrints || !utilfeature.DefaultFeatureGate.Enabled(features.DynamicResourceAllocation) {
		return nil
	}
	kubeconfig := value("kubeconfig")
	if file := value("config"); file != "" {
		config, err := options.LoadConfigFromFile(klog.Background(), file)
		if err != nil {
			return err
		}
		kubeconfig = config.ClientConnection.Kubeconfig
	}
	connection, err := clientcmd.BuildConfigFromFlags(value("master"), kubeconfig)
	if err != nil {
		return err
	}
	connection.Timeout = discoveryTimeout
	client, err := discovery.NewDiscoveryClientForConfig(connection)
	if err != nil {
		return err
	}
	api := resourceapi.SchemeGroupVersion.String()
	for ; ; time.Sleep(discoveryPause) {
		switch _, err := client.ServerResourcesForGroupVersion(api); {
		case err == nil:
			return nil
		case apierrors.IsNotFound(err):
			klog.InfoS("DRA is turned off until the next start, since the cluster does not serve its API", "api", api)
			return utilfeature.DefaultMutableFeatureGate.Set(fmt.Sprintf("%s=false", features.DynamicResourceAllocation))
		default:
			klog.ErrorS(err, "Waiting for the API server to say whether it serves DRA")
		}
	}
}
