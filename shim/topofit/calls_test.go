package topofit

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	pb "topofit.io/shim/internal/topofitv1"
)

func expectPods(t *testing.T, got []string, want ...string) {
	t.Helper()
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Fatalf("got the pods %v, want %v", got, want)
	}
}

// tooFull has the scheduler's own filter refuse the pod its node.
func (r *rig) tooFull(name string) {
	c := receive(r, r.preFilter(name))
	refusal := fwk.NewStatus(fwk.Unschedulable, "too full").WithPlugin(names.NodeResourcesFit)
	statuses := framework.NewNodeToStatus(map[string]*fwk.Status{c.node: refusal}, fwk.NewStatus(fwk.UnschedulableAndUnresolvable))
	r.plugin.PostFilter(r.t.Context(), c.state, c.pod, statuses)
}

func TestOneCallPlacesAGangAndItIsBoundOnceConfirmed(t *testing.T) {
	r := newRig(t, "a", "b")
	first := r.preFilter("a")
	if request := r.next().GetPlace(); !request.GetReserve() || !request.WithSiblings || len(request.Pods) != 1 {
		t.Fatalf("asked %v", request)
	}
	seat := offer("b", "y")
	seat.Annotations = map[string]string{"note": "planned"}
	r.answers <- placed(granting("1", offer("a", "x"), seat))
	receive(r, first)
	outcomes := r.bind("a", "b")
	expectPods(t, r.next().GetConfirm().GetPods(), "n/a", "n/b")
	r.locked(func() { expectPods(t, slices.Collect(maps.Keys(r.bindings))) })
	r.answers <- &pb.SessionResponse{}
	for _, outcome := range outcomes {
		r.must(receive(r, outcome).AsError())
	}
	if a, b := r.bindings["a"], r.bindings["b"]; a.Target.Name != "x" || b.Target.Name != "y" || b.Annotations["note"] != "planned" {
		t.Fatalf("bound %v", r.bindings)
	}
	if r.plugin.plans.planNamed("1") != nil {
		t.Fatal("the plan outlives its last binding")
	}
}

func TestAFailedCallIsAnErrorUnlessThatWouldClearANomination(t *testing.T) {
	for nominated, want := range map[string]fwk.Code{"": fwk.Error, "x": fwk.UnschedulableAndUnresolvable} {
		r := newRig(t, "a")
		r.change("a", func(pod *v1.Pod) { pod.Status.NominatedNodeName = nominated })
		first := r.preFilter("a")
		r.next()
		r.answers <- failing(codes.Unavailable)
		if got := receive(r, first).status.Code(); got != want {
			t.Errorf("nominated for %q: got %v", nominated, got)
		}
	}
}

func TestNothingIsBoundOnAReservationThatHasEnded(t *testing.T) {
	r := newRig(t, "a", "b")
	r.place("1", offer("a", "x"), offer("b", "y"))
	outcomes := r.bind("a", "b")
	r.next()
	r.answers <- failing(codes.NotFound)
	expectPods(t, r.next().GetRelease().GetUnbound(), "n/a", "n/b")
	r.answers <- &pb.SessionResponse{}
	for name, outcome := range outcomes {
		if status := receive(r, outcome); !strings.Contains(status.Message(), "no longer held it") {
			t.Errorf("%s: got %v", name, status)
		}
	}
	expectPods(t, slices.Collect(maps.Keys(r.bindings)))
}

func TestABindingOutlastsFailuresThatMayPass(t *testing.T) {
	for name, code := range map[string]int{"a server error": http.StatusInternalServerError, "a lost answer": http.StatusConflict} {
		r := newRig(t, "a")
		r.failures["a"] = []int{code}
		if code == http.StatusConflict {
			r.bindings["a"] = v1.Binding{Target: v1.ObjectReference{Name: "x"}}
		}
		r.place("1", offer("a", "x"))
		outcome := r.bind("a")["a"]
		r.confirm()
		if status := receive(r, outcome); !status.IsSuccess() {
			t.Errorf("%s: got %v", name, status)
		}
	}
}

func TestAPlanGoesOnWhenItsRevisionIsAnsweredWithTheSameReservation(t *testing.T) {
	r := newRig(t, "a", "b")
	r.failures["b"] = []int{http.StatusForbidden}
	r.place("1", offer("a", "x"), offer("b", "y", "n/a"))
	outcomes := r.bind("a", "b")
	r.confirm()
	r.must(receive(r, outcomes["a"]).AsError())
	r.change("a", func(pod *v1.Pod) { pod.Spec.NodeName, pod.Status.StartTime = "x", &pod.CreationTimestamp })
	veto := r.next().GetVeto()
	expectPods(t, append(veto.GetUnbound(), veto.GetPod()), "n/b", "n/b")
	// The service has yet to see the first binding, so the reservation is still open.
	r.answers <- replanned(granting("1", offer("a", "x"), offer("b", "z")))
	r.until("the plan goes on", func() bool { return r.isSteady("1") })
	if late := r.plugin.plans.nextActions(time.Now().Add(2 * gangTimeout)); len(late.release) != 1 {
		t.Fatal("the plan has lost its deadline")
	}
	outcome := r.bind("b")["b"]
	expectPods(t, r.confirm().GetPods(), "n/b")
	r.must(receive(r, outcome).AsError())
	if node := r.bindings["b"].Target.Name; node != "z" {
		t.Fatalf("bound to %s", node)
	}
}

func TestAFullNodeIsVetoedOnlyOnTheSecondTry(t *testing.T) {
	r := newRig(t, "a", "b", "extra")
	r.place("1", offer("a", "x"), offer("b", "y"), offer("extra", "y"))
	if r.tooFull("b"); !r.isSteady("1") {
		t.Fatal("the scheduler's cache got no time to catch up")
	}
	r.tooFull("b")
	if veto := r.next().GetVeto(); veto.GetPod() != "n/b" || !slices.Equal(veto.Nodes, []string{"y"}) || veto.Reason != "too full" {
		t.Fatalf("got %v", veto)
	}
	r.answers <- replanned(granting("1", offer("a", "x"), offer("b", "z")))
	r.until("the plan goes on", func() bool { return r.isSteady("1") })
	if r.plugin.plans.seatOf("b").node != "z" || r.plugin.plans.seatOf("extra") != nil {
		t.Fatal("a pod keeps a seat that the service no longer lists")
	}
}

func TestAVetoThatFailsReleasesThePlan(t *testing.T) {
	r := newRig(t, "a", "b")
	first := r.place("1", offer("a", "x"), offer("b", "y"))
	r.plugin.Unreserve(t.Context(), first.state, first.pod, first.node)
	r.next()
	r.answers <- failing(codes.Aborted)
	expectPods(t, r.next().GetRelease().GetUnbound(), "n/a", "n/b")
	r.answers <- &pb.SessionResponse{}
	r.until("the plan is dropped", func() bool { return r.plugin.plans.seatOf("b") == nil })
}

func TestAPlanIsReassertedToANewLeaderOnItsOwnNodes(t *testing.T) {
	r := newRig(t, "a", "b")
	r.place("1", offer("a", "x"), offer("b", "y"))
	r.news <- &pb.WatchResponse{Standing: &pb.Standing{Epoch: "another"}}
	if pins := r.next().GetPlace().GetPinned(); !maps.Equal(pins, map[string]string{"n/a": "x", "n/b": "y"}) {
		t.Fatalf("pinned %v", pins)
	}
	r.answers <- placed(granting("2", offer("a", "x"), offer("b", "y")))
	r.until("the new reservation replaces the old", func() bool { return r.isSteady("2") && !r.isSteady("1") })
}

func TestAMemberThatOnlyTheServiceHasSeenIsWaitedForUntilItHasComeAndGone(t *testing.T) {
	r := newRig(t, "a", "b")
	late := r.pod("b")
	r.must(r.store.Delete(late))
	r.place("1", offer("a", "x"), offer("b", "y"))
	r.plugin.reconcile()
	r.must(r.store.Add(late))
	if r.plugin.reconcile(); !r.isSteady("1") {
		t.Fatal("gave the plan up")
	}
	r.must(r.store.Delete(late))
	r.plugin.reconcile()
	expectPods(t, r.next().GetRelease().GetUnbound(), "n/a", "n/b")
	r.answers <- &pb.SessionResponse{}
}
