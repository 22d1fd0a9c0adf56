package topofit

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	pb "topofit.io/shim/internal/topofitv1"
)

var strandedA = &pb.CheckGangResponse{Stranded: []*pb.PodReference{{Pod: "n/a", Uid: "a"}}}

// halfBound has "a" bound by a plan that has just stopped, and "b" waiting.
func halfBound(t *testing.T) *rig {
	r := newRig(t, "a", "b")
	r.change("a", func(pod *v1.Pod) { pod.Spec.NodeName = "x" })
	r.plugin.partialGangs.add("n/g", r.pod("a"), time.Now().Add(gangTimeout), true)
	return r
}

func (r *rig) expectDeletedAfter(elapsed time.Duration, verdict *pb.CheckGangResponse, want ...string) {
	r.t.Helper()
	r.locked(func() { r.verdict = verdict })
	r.plugin.checkPartialGangs(time.Now().Add(elapsed))
	r.locked(func() { expectPods(r.t, r.deleted, want...) })
}

func TestAPartlyBoundGangIsDeletedAtItsDeadline(t *testing.T) {
	r := halfBound(t)
	r.expectDeletedAfter(gangTimeout/2, strandedA)
	r.expectDeletedAfter(gangTimeout, strandedA, "a")
}

func TestTheDeadlineRunsOnlyOnceTheServiceIsSure(t *testing.T) {
	r := halfBound(t)
	r.expectDeletedAfter(2*gangTimeout, &pb.CheckGangResponse{Undecided: true})
	r.expectDeletedAfter(2*gangTimeout+time.Second, strandedA)
	r.expectDeletedAfter(3*gangTimeout, strandedA, "a")
}

func TestTheDeadlineStartsAgainAfterAnOutage(t *testing.T) {
	r := newRig(t, "a")
	r.plugin.partialGangs.add("n/g", r.pod("a"), time.Now().Add(-time.Hour), true)
	session, err := r.plugin.link.Session()
	r.must(err)
	r.plugin.Connected(session)
	r.expectDeletedAfter(gangTimeout/2, strandedA)
	r.expectDeletedAfter(gangTimeout, strandedA, "a")
}

func TestOnePlanForTheRestMayRunToItsOwnDeadline(t *testing.T) {
	r := halfBound(t)
	planUntil := func(id string, after time.Duration) {
		r.plugin.plans.adopt(granting(id, offer("b", "y")).Reservations[0], plan{deadline: time.Now().Add(after)})
	}
	planUntil("1", 2*gangTimeout)
	r.expectDeletedAfter(gangTimeout, strandedA)
	planUntil("2", 3*gangTimeout)
	r.expectDeletedAfter(2*gangTimeout, strandedA, "a")
}

func TestAGangPlacedBesideAMemberThatHadGoneDoesNotStayPartial(t *testing.T) {
	r := newRig(t, "a", "g")
	first := r.preFilter("a")
	r.next()
	response := granting("1", offer("a", "x"))
	response.Unplaced = unplaced("cannot-fit", "g")
	r.answers <- placed(response)
	receive(r, first)
	outcome := r.bind("a")["a"]
	r.confirm()
	r.must(receive(r, outcome).AsError())
	r.expectDeletedAfter(gangTimeout, strandedA, "a")
}
