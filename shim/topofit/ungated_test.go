package topofit

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	pb "topofit.io/shim/internal/topofitv1"
)

// ungate does to a pod what the operator does.
func (r *rig) ungate(name, node string) {
	r.change(name, func(pod *v1.Pod) {
		pod.Annotations = map[string]string{"topofit.io/placement": `{"version":1,"plan":"1"}`}
		pod.Spec.Affinity = parsed[v1.Affinity](r.t, "nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "+
			"{nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: ["+node+"]}]}]}}")
	})
}

func TestAPodThatTheOperatorHasPlacedWaitsForNoSiblingAndPreemptsNobody(t *testing.T) {
	r := newRig(t, "a", "b")
	r.ungate("a", "x")
	c := receive(r, r.preFilter("a"))
	if permit, _ := r.plugin.Permit(t.Context(), c.state, c.pod, "x"); !c.status.IsSkip() || !permit.IsSuccess() {
		t.Fatalf("got %v and %v", c.status, permit)
	}
	statuses := framework.NewNodeToStatus(nil, fwk.NewStatus(fwk.Unschedulable))
	if _, status := r.plugin.PostFilter(t.Context(), c.state, c.pod, statuses); status.Code() != fwk.UnschedulableAndUnresolvable {
		t.Fatalf("got %v", status)
	}
}

func TestUnderAQuotaAPinnedPodPassesOnlyWithAReservation(t *testing.T) {
	for want, response := range map[fwk.Code]*pb.PlaceResponse{
		fwk.Skip:  granting("1", offer("a", "x"), offer("b", "x", "n/a")),
		fwk.Error: {Unplaced: unplaced("over-quota", "a")},
	} {
		r := newRig(t, "a", "b")
		r.plugin.standing.Store(&pb.Standing{QuotaNamespaces: []string{"n"}})
		r.ungate("a", "x")
		first := r.preFilter("a")
		if pins := r.next().GetPlace().GetPinned(); pins["n/a"] != "x" {
			t.Errorf("pinned %v", pins)
		}
		r.answers <- placed(response)
		if got := receive(r, first).status.Code(); got != want || r.isSteady("1") {
			t.Errorf("got %v, want %v and no plan", got, want)
		}
	}
}

func TestAMemberWithoutAGateDoesNotWaitForThoseWithOne(t *testing.T) {
	r := newRig(t, "plain", "gated", "ungated")
	r.ungate("ungated", "x")
	r.change("gated", func(pod *v1.Pod) { pod.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "topofit.io/placement"}} })
	c := r.place("1", offer("plain", "y"), offer("gated", "x"), offer("ungated", "x"))
	if permit, _ := r.plugin.Permit(t.Context(), c.state, c.pod, c.node); !permit.IsSuccess() {
		t.Fatalf("got %v", permit)
	}
}
