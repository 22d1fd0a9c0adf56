package topofit

import (
	"slices"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	defaults "k8s.io/kubernetes/pkg/scheduler/apis/config/v1"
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
		if plugins := profile.Plugins; slices.ContainsFunc(plugins.MultiPoint.Enabled, isTopofit) {
			// Otherwise the default preemption would evict for one member of a gang, and the default binder bind it.
			putFirst(&plugins.PostFilter)
			putFirst(&plugins.Bind)
		}
	}
	// A second scheduler would otherwise compete with the first for its Lease, and only one of them would run.
	if !namesLease && !replacesDefault {
		config.LeaderElection.ResourceName = ownLease
	}
}

// putFirst relies on the rule that plugins listed for an extension point precede the rest of multiPoint.
func putFirst(set *configv1.PluginSet) {
	set.Enabled = slices.Insert(slices.DeleteFunc(set.Enabled, isTopofit), 0, configv1.Plugin{Name: Name})
}

func isTopofit(plugin configv1.Plugin) bool {
	return plugin.Name == Name
}
