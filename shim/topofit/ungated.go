package topofit

import (
	"errors"
	"slices"

	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

const (
	placementGate       = "topofit.io/placement"
	placementAnnotation = "topofit.io/placement"
)

func isGated(pod *v1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, v1.PodSchedulingGate{Name: placementGate})
}

// isUngated is true for a pod that the operator has placed. The operator lets a gang go in steps, so a scheduler that
// waited for all of it would wait for ever. Such a pod is bound as any other scheduler would bind it.
func isUngated(pod *v1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, placementAnnotation) && pinOf(pod) != ""
}

// pinOf reads the requirement that the operator appends to each term of a pod's node affinity.
func pinOf(pod *v1.Pod) string {
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return ""
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		if len(term.MatchFields) == 0 {
			continue
		}
		last := term.MatchFields[len(term.MatchFields)-1]
		if last.Key == metav1.ObjectNameField && last.Operator == v1.NodeSelectorOpIn && len(last.Values) == 1 {
			return last.Values[0]
		}
		break
	}
	return ""
}

// passUngated leaves the pod to the other plugins. A copied manifest has the pin and the annotation too, so a pod in a
// queue passes only with a reservation. Without one it gets an error, since the operator replaces unschedulable pods.
func (p *Plugin) passUngated(pod *v1.Pod) *fwk.Status {
	if !mayBeQueued(pod, p.standing.Load()) {
		return fwk.NewStatus(fwk.Skip)
	}
	session, err := p.link.Session()
	if err != nil {
		return fwk.AsStatus(err)
	}
	request := p.reserving(jsonOf(pod))
	request.Pinned, request.WithSiblings = map[string]string{idOf(pod): pinOf(pod)}, mayBeInGang(pod)
	response, err := session.Place(request)
	if err != nil {
		return fwk.AsStatus(errors.New(status.Convert(err).Message()))
	}
	for _, refused := range response.Unplaced {
		if refused.Pod == idOf(pod) {
			return fwk.AsStatus(errors.New(refused.Message))
		}
	}
	return fwk.NewStatus(fwk.Skip)
}

// postFilterUngated keeps the default preemption away, since the service has found room without it.
func postFilterUngated(statuses framework.NodeToStatusReader, pod *v1.Pod) *fwk.Status {
	if statuses.Get(pinOf(pod)).Plugin() == names.DynamicResources {
		// The PostFilter of DynamicResources frees an idle claim that ties the pod elsewhere.
		return fwk.NewStatus(fwk.Unschedulable)
	}
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable)
}
