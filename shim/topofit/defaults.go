package topofit

import (
	"slices"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	defaults "k8s.io/kubernetes/pkg/scheduler/apis/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/utils/ptr"
)

const (
	defaultProfile = "topofit"
	ownLease       = "topofit-scheduler"
)

// RegisterDefaults makes `multiPoint: {enabled: [{name: Topofit}]}` all the configuration that a profile needs.
// Call it before the scheduler reads its configuration.
func RegisterDefaults() {
	scheme.Scheme.AddTypeDefaultingFunc(&configv1.KubeSchedulerConfiguration{}, func(config any) {
		setDefaults(config.(*configv1.KubeSchedulerConfiguration))
	})
}

func setDefaults(config *configv1.KubeSchedulerConfiguration) {
	if len(config.Profiles) == 0 {
		config.Profiles = []configv1.KubeSchedulerProfile{{
			SchedulerName: ptr.To(defaultProfile),
			Plugins:       &configv1.Plugins{MultiPoint: configv1.PluginSet{Enabled: []configv1.Plugin{{Name: Name}}}},
		}}
	}
	namesLease := config.LeaderElection.ResourceName != ""
	defaults.SetObjectDefaults_KubeSchedulerConfiguration(config)

	replacesDefault := false
	for _, profile := range config.Profiles {
		replacesDefault = replacesDefault || ptr.Deref(profile.SchedulerName, "") == "default-scheduler"
		profile.Plugins.MultiPoint.Enabled = inWorkingOrder(profile.Plugins.MultiPoint.Enabled)
	}
	// A second scheduler would otherwise compete with the first for its Lease, and only one of them would run.
	if !namesLease && !replacesDefault {
		config.LeaderElection.ResourceName = ownLease
	}
}

// inWorkingOrder puts Topofit ahead of preemption, which would evict for one member of a gang, and of the binder.
// It stays behind DynamicResources, whose PostFilter frees a claim that ties a pod to the wrong node.
func inWorkingOrder(plugins []configv1.Plugin) []configv1.Plugin {
	own := slices.IndexFunc(plugins, func(plugin configv1.Plugin) bool { return plugin.Name == Name })
	rival := slices.IndexFunc(plugins, func(plugin configv1.Plugin) bool {
		return plugin.Name == names.DefaultPreemption || plugin.Name == names.DefaultBinder
	})
	if rival < 0 || own < rival {
		return plugins
	}
	return slices.Concat(plugins[:rival], plugins[own:own+1], plugins[rival:own], plugins[own+1:])
}
