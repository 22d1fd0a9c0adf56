package topofit

import (
	"regexp"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	v1helper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
	"k8s.io/kubernetes/pkg/apis/core/v1/helper/qos"

	pb "topofit.io/shim/internal/topofitv1"
)

// Which pods need the service has to be known while it is down, so these keys repeat those in src/formats.
// What they mean is left to the service.
var (
	gangLabels = []string{
		"grove.io/podgang",
		"kueue.x-k8s.io/pod-group-name",
		"pod-group.scheduling.sigs.k8s.io",
		"pod-group.scheduling.sigs.k8s.io/name",
		"scheduling.x-k8s.io/pod-group",
	}
	gangAnnotation = regexp.MustCompile(`^(pod-group-name$|scheduling\.(k8s\.io|volcano\.sh)/group-name$` +
		`|topofit\.io/(.*topolog|gang-of-owner$)|volcano\.sh/network-topology|kueue\.x-k8s\.io/(podset-|job-min)` +
		`|kai\.scheduler/(topology|segment|batch-min)|gang\.scheduling\.koordinator\.sh/name$)`)
)

// needsService errs towards waiting while the service has never been heard from, when standing is nil.
func needsService(pod *v1.Pod, standing *pb.Standing) bool {
	return mayBeInGang(pod) || mayBeAligned(pod, standing) || pod.Annotations["gpu-fraction"] != "" ||
		pod.Annotations["gpu-memory"] != "" || mayBeQueued(pod, standing)
}

func mayBeQueued(pod *v1.Pod, standing *pb.Standing) bool {
	return slices.Contains(standing.GetQuotaNamespaces(), pod.Namespace) ||
		slices.ContainsFunc(standing.GetQueueKeys(), func(key string) bool {
			return metav1.HasLabel(pod.ObjectMeta, key) || metav1.HasAnnotation(pod.ObjectMeta, key)
		})
}

// concernsService is for pods that the service has a say in, but that need not wait for it when it is down.
func concernsService(pod *v1.Pod, standing *pb.Standing) bool {
	// A DaemonSet's pod has one node, and no hold or score should keep it from there.
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "DaemonSet" {
		return false
	}
	for container := range podutil.ContainerIter(&pod.Spec, podutil.InitContainers|podutil.Containers) {
		for _, name := range standing.GetContestedResources() {
			if amount := container.Resources.Requests[v1.ResourceName(name)]; !amount.IsZero() {
				return true
			}
		}
	}
	return standing.GetScoresByLoad() || len(pod.Spec.ResourceClaims) > 0
}

func mayBeInGang(pod *v1.Pod) bool {
	for key := range pod.Annotations {
		if gangAnnotation.MatchString(key) {
			return true
		}
	}
	return slices.ContainsFunc(gangLabels, func(key string) bool { return pod.Labels[key] != "" })
}

func mayBeAligned(pod *v1.Pod, standing *pb.Standing) bool {
	isGuaranteed := qos.GetPodQOS(pod) == v1.PodQOSGuaranteed
	for container := range podutil.ContainerIter(&pod.Spec, podutil.InitContainers|podutil.Containers) {
		for name, amount := range container.Resources.Limits {
			isExclusive := name == v1.ResourceMemory || v1helper.IsHugePageResourceName(name) ||
				(name == v1.ResourceCPU && amount.MilliValue()%1000 == 0)
			isPinned := v1helper.IsExtendedResourceName(name) || (isGuaranteed && isExclusive)
			if isPinned && (standing == nil || slices.Contains(standing.AlignedResources, string(name))) {
				return true
			}
		}
	}
	return false
}
