package topofit

import (
	"errors"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	pb "topofit.io/shim/internal/topofitv1"
)

// A gang's pods move through the stages in step: none runs PreBind until all are assumed, and none is bound until all are
// ready. So a veto, or a volume that cannot be made, is found while nothing is bound.
type stage int

const (
	planned stage = iota
	assumed
	ready
	binding
	bound
)

// plan is a reservation as it is being carried out.
type plan struct {
	id, gang string
	timeout  time.Duration
	deadline time.Time
	// member is any of the plan's pods, by which the service can find the gang.
	member *v1.Pod
	// leftOut says that the service refused other members, perhaps since it still counted one that had gone.
	leftOut bool

	seats map[types.UID]*seat
	// Nothing starts to bind while the plan is being revised or confirmed.
	revising, confirming bool
	// assumedCount counts the pods that have been assumed.
	assumedCount int
	// No pod is tried until all allocations are written, or first fit for an extended resource might take a sibling's device.
	allocating  bool
	allocatedAt time.Time
}

// seat is one pod's part of a plan. The fields below the first group are changed only by the plan store.
type seat struct {
	pod, node string
	uid       types.UID

	plan        *plan
	bindAfter   []string
	annotations map[string]string
	stage       stage
	// allocations are for the pod's claims, and allocated says that all of those have been seen to have one.
	allocations []*pb.ClaimAllocation
	allocated   bool
	// permitted and confirmed say that the gang has passed its first and its second barrier.
	permitted, confirmed bool
	// lost says why the seat is no longer in the store.
	lost string
	// seen tells a deleted pod from one that only the service knows yet.
	seen       bool
	activateAt time.Time
	// refusedAt is one more than the plan's assumedCount when a filter last refused the pod.
	refusedAt int
}

// Clone makes a seat the pod's entry in its cycle's state. A late hook thus finds its own seat, never a newer one.
func (s *seat) Clone() fwk.StateData { return s }

// planStore keeps the plans in progress. It makes no calls: its methods say what the plugin has to do.
type planStore struct {
	pods podCache

	mu    sync.Mutex
	plans map[string]*plan
	seats map[types.UID]*seat
	// leaving has the lost seats whose pods may still wait in Permit.
	leaving map[*seat]bool
}

func newPlanStore(pods podCache) *planStore {
	return &planStore{pods: pods, plans: map[string]*plan{}, seats: map[types.UID]*seat{}, leaving: map[*seat]bool{}}
}

func (store *planStore) seatOf(uid types.UID) *seat {
	store.mu.Lock()
	defer store.mu.Unlock()
	return store.seats[uid]
}

func (store *planStore) planOf(s *seat) *plan {
	store.mu.Lock()
	defer store.mu.Unlock()
	if s.lost != "" {
		return nil
	}
	return s.plan
}

func (store *planStore) planNamed(id string) *plan {
	store.mu.Lock()
	defer store.mu.Unlock()
	return store.plans[id]
}

// adopt stores a reservation, or its new members. A pod that keeps its node keeps its progress. `fresh` describes the
// plan if it is new.
func (store *planStore) adopt(reservation *pb.Reservation, fresh plan) {
	store.mu.Lock()
	defer store.mu.Unlock()
	p := store.plans[reservation.Id]
	if p == nil {
		p = &fresh
		p.id, p.gang, p.seats = reservation.Id, reservation.GetGang(), map[types.UID]*seat{}
		store.plans[p.id] = p
	}
	p.leftOut = p.leftOut || fresh.leftOut
	for _, offer := range reservation.Seats {
		uid := types.UID(offer.Uid)
		s := store.seats[uid]
		if s != nil && s.node != offer.Node {
			store.lose(s, "its gang was placed anew")
		}
		if s == nil || s.lost != "" {
			s = &seat{pod: offer.Pod, node: offer.Node, uid: uid}
		} else if s.plan != p {
			delete(s.plan.seats, uid)
			s.confirmed, s.refusedAt = false, 0
		}
		s.allocated = len(offer.Allocations) == 0 || (s.allocated && s.plan == p)
		p.allocating = p.allocating || !s.allocated
		s.plan, s.bindAfter, s.annotations, s.allocations = p, offer.BindAfter, offer.Annotations, offer.Allocations
		p.seats[uid], store.seats[uid] = s, s
	}
}

func (store *planStore) drop(p *plan, why string) {
	store.mu.Lock()
	defer store.mu.Unlock()
	for _, s := range p.seats {
		store.lose(s, why)
	}
	if store.plans[p.id] == p {
		delete(store.plans, p.id)
	}
}

func (store *planStore) lose(s *seat, why string) {
	s.lost = why
	delete(s.plan.seats, s.uid)
	delete(store.seats, s.uid)
	if s.stage == assumed {
		store.leaving[s] = true
	}
}

// assume returns how long the pod may wait for its siblings. If it was the last, that is 0, and they are returned.
func (store *planStore) assume(s *seat, now time.Time) (time.Duration, []types.UID, error) {
	store.mu.Lock()
	defer store.mu.Unlock()
	if s.lost != "" {
		return 0, nil, errors.New(s.lost)
	}
	s.stage = assumed
	s.plan.assumedCount++
	if !s.plan.hasReached(assumed) {
		// The plan's own deadline is to come first, since it tells every member the reason.
		return max(s.plan.deadline.Sub(now), 0) + time.Minute, nil, nil
	}
	return 0, s.plan.permit(), nil
}

func (p *plan) hasReached(wanted stage) bool {
	for _, s := range p.seats {
		if s.stage < wanted {
			return false
		}
	}
	return true
}

func (p *plan) permit() (pods []types.UID) {
	for _, s := range p.seats {
		if s.stage == assumed && !s.permitted {
			s.permitted = true
			pods = append(pods, s.uid)
		}
	}
	return pods
}

// refused notes a filter's refusal and says whether it is final. The first may only mean that the scheduler's cache
// is behind the service's, or that the pod has affinity to a sibling which comes later.
func (store *planStore) refused(s *seat, retryAt time.Time) bool {
	store.mu.Lock()
	defer store.mu.Unlock()
	if s.refusedAt == s.plan.assumedCount+1 {
		return true
	}
	s.refusedAt, s.activateAt = s.plan.assumedCount+1, retryAt
	return false
}

// unreserve returns the seat's plan, if it still counted on the pod.
func (store *planStore) unreserve(s *seat) *plan {
	store.mu.Lock()
	defer store.mu.Unlock()
	delete(store.leaving, s)
	if s.lost != "" || s.stage == bound {
		return nil
	}
	s.stage, s.permitted, s.confirmed = planned, false, false
	return s.plan
}

// bindStep is what a pod in Bind does next. With no field set, it waits.
type bindStep struct {
	bind        bool
	annotations map[string]string
	// confirm is set when the pod is to confirm these seats of the plan with the service.
	confirm []*seat
	// unsafe says why the plan has to be made again.
	unsafe string
	lost   string
	plan   *plan
}

func (store *planStore) nextInBind(s *seat) bindStep {
	store.mu.Lock()
	defer store.mu.Unlock()
	p := s.plan
	if s.lost != "" || p.revising || p.confirming {
		return bindStep{lost: s.lost}
	}
	awaitsSibling := false
	for _, id := range s.bindAfter {
		pod := store.pods.named(id)
		if pod != nil && pod.Status.StartTime != nil {
			continue
		}
		var other *seat
		if pod != nil {
			other = store.seats[pod.UID]
		}
		switch {
		case other != nil && other.plan == p:
			awaitsSibling = true
		case other != nil && other.node == s.node, pod != nil && pod.Spec.NodeName == s.node:
			return bindStep{}
		default:
			// The missing pod would have steered this pod to its zone.
			return bindStep{plan: p, unsafe: fmt.Sprintf("pod %s, which was to start first on %s, has gone", id, s.node)}
		}
	}
	s.stage = ready
	// No sibling's deletion can end a lone pod's reservation, which outlasts its deadline, so that call is saved
	// unless its allocations have to be checked.
	if !s.confirmed && (p.gang != "" || len(s.allocations) > 0) {
		if !p.hasReached(ready) {
			return bindStep{}
		}
		p.confirming = true
		return bindStep{plan: p, confirm: p.unbound()}
	}
	if awaitsSibling {
		return bindStep{}
	}
	s.stage = binding
	return bindStep{bind: true, annotations: s.annotations}
}

func (store *planStore) setConfirmed(p *plan, seats []*seat) {
	store.mu.Lock()
	defer store.mu.Unlock()
	p.confirming = false
	for _, s := range seats {
		s.confirmed = s.plan == p && s.stage >= ready
	}
}

// mayRetry says whether a failed binding is worth another attempt.
func (store *planStore) mayRetry(s *seat) bool {
	store.mu.Lock()
	defer store.mu.Unlock()
	return s.lost == "" && !s.plan.revising
}

// setBound returns the seat's plan, and whether that has been given up, or is now complete.
func (store *planStore) setBound(s *seat) (p *plan, orphaned, complete bool) {
	store.mu.Lock()
	defer store.mu.Unlock()
	s.stage = bound
	return s.plan, s.lost != "", s.lost == "" && s.plan.hasReached(bound)
}

// beginRevision is false if the plan has ended, or is being revised already.
func (store *planStore) beginRevision(p *plan) bool {
	store.mu.Lock()
	defer store.mu.Unlock()
	isFirst := store.plans[p.id] == p && !p.revising
	p.revising = true
	return isFirst
}

// keep is for a plan that the service has answered with its own reservation. Unbound pods that it no longer lists lose
// their seats, and the others have to be confirmed again.
func (store *planStore) keep(p *plan, reservation *pb.Reservation, why string) {
	store.mu.Lock()
	defer store.mu.Unlock()
	listed := sets.New[types.UID]()
	for _, offer := range reservation.Seats {
		listed.Insert(types.UID(offer.Uid))
	}
	for _, s := range p.unbound() {
		if s.confirmed = false; !listed.Has(s.uid) {
			store.lose(s, why)
		}
	}
}

func (store *planStore) endRevision(p *plan) {
	store.mu.Lock()
	defer store.mu.Unlock()
	p.revising = false
}

// deadlineOf is the latest deadline of the gang's plans, or zero if it has none.
func (store *planStore) deadlineOf(gang string) (latest time.Time) {
	store.mu.Lock()
	defer store.mu.Unlock()
	for _, p := range store.plans {
		if p.gang == gang {
			latest = later(latest, p.deadline)
		}
	}
	return latest
}

// progress says how far a plan has come.
type progress struct {
	unbound            []*seat
	inFlight, anyBound bool
	leftOut            bool
}

func (store *planStore) progress(p *plan) progress {
	store.mu.Lock()
	defer store.mu.Unlock()
	t := progress{unbound: p.unbound(), leftOut: p.leftOut}
	t.anyBound = len(t.unbound) < len(p.seats)
	for _, s := range t.unbound {
		t.inFlight = t.inFlight || s.stage == binding
	}
	return t
}

func (p *plan) unbound() (seats []*seat) {
	for _, s := range p.seats {
		if s.stage != bound {
			seats = append(seats, s)
		}
	}
	return seats
}

// steadyPlans returns the plans that are not being revised.
func (store *planStore) steadyPlans() (plans []*plan) {
	store.mu.Lock()
	defer store.mu.Unlock()
	for _, p := range store.plans {
		if !p.revising {
			plans = append(plans, p)
		}
	}
	return plans
}

func podsOf(seats []*seat) (pods []string) {
	for _, s := range seats {
		pods = append(pods, s.pod)
	}
	return pods
}
