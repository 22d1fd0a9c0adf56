package topofit

import (
	"errors"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"

	pb "topofit.io/shim/internal/topofitv1"
)

// A gang's pods move through these in step: none runs PreBind until all are assumed, and none is bound until all are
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
	// witness is any of its pods, by which the service can find the gang.
	witness *v1.Pod

	seats map[types.UID]*seat
	// Nothing starts to bind while it is revised or confirmed.
	revising, confirming bool
	// progress counts the pods that have been assumed.
	progress int
}

// seat is one pod's part of a plan. The fields below the first group are the book's to change.
type seat struct {
	pod, node string
	uid       types.UID

	plan        *plan
	bindAfter   []string
	annotations map[string]string
	stage       stage
	// permitted and cleared say that the gang has passed its first and its second barrier.
	permitted, cleared bool
	// lost says why the seat is no longer in the book.
	lost string
	// seen tells a deleted pod from one that only the service knows yet.
	seen    bool
	nudgeAt time.Time
	// refusedAt is one more than the plan's progress when a filter last refused the pod.
	refusedAt int
}

// Clone makes a seat the pod's entry in its cycle's state. A late hook thus finds its own seat, never a newer one.
func (s *seat) Clone() fwk.StateData { return s }

// book holds the plans. It makes no calls: its methods say what the plugin has to do.
type book struct {
	pods podCache

	mu    sync.Mutex
	plans map[string]*plan
	seats map[types.UID]*seat
	// leaving holds lost seats whose pods may still wait in Permit.
	leaving map[*seat]bool
}

func newBook(pods podCache) *book {
	return &book{pods: pods, plans: map[string]*plan{}, seats: map[types.UID]*seat{}, leaving: map[*seat]bool{}}
}

func (b *book) seatOf(uid types.UID) *seat {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.seats[uid]
}

func (b *book) planOf(s *seat) *plan {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.lost != "" {
		return nil
	}
	return s.plan
}

func (b *book) planNamed(id string) *plan {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.plans[id]
}

// adopt enters a reservation, or its new members. A pod that keeps its node keeps its progress. `fresh` describes the
// plan if it is new.
func (b *book) adopt(reservation *pb.Reservation, fresh plan) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.plans[reservation.Id]
	if p == nil {
		p = &fresh
		p.id, p.gang, p.seats = reservation.Id, reservation.GetGang(), map[types.UID]*seat{}
		b.plans[p.id] = p
	}
	for _, offer := range reservation.Seats {
		uid := types.UID(offer.Uid)
		s := b.seats[uid]
		if s != nil && s.node != offer.Node {
			b.lose(s, "its gang was placed anew")
		}
		if s == nil || s.lost != "" {
			s = &seat{pod: offer.Pod, node: offer.Node, uid: uid}
		} else if s.plan != p {
			delete(s.plan.seats, uid)
			s.cleared, s.refusedAt = false, 0
		}
		s.plan, s.bindAfter, s.annotations = p, offer.BindAfter, offer.Annotations
		p.seats[uid], b.seats[uid] = s, s
	}
}

func (b *book) drop(p *plan, why string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range p.seats {
		b.lose(s, why)
	}
	if b.plans[p.id] == p {
		delete(b.plans, p.id)
	}
}

func (b *book) lose(s *seat, why string) {
	s.lost = why
	delete(s.plan.seats, s.uid)
	delete(b.seats, s.uid)
	if s.stage == assumed {
		b.leaving[s] = true
	}
}

// assume returns how long the pod may wait for its siblings. If it was the last, that is 0, and they are returned.
func (b *book) assume(s *seat, now time.Time) (time.Duration, []types.UID, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.lost != "" {
		return 0, nil, errors.New(s.lost)
	}
	s.stage = assumed
	s.plan.progress++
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
func (b *book) refused(s *seat, retryAt time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.refusedAt == s.plan.progress+1 {
		return true
	}
	s.refusedAt, s.nudgeAt = s.plan.progress+1, retryAt
	return false
}

// unreserve returns the seat's plan, if it still counted on the pod.
func (b *book) unreserve(s *seat) *plan {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.leaving, s)
	if s.lost != "" || s.stage == bound {
		return nil
	}
	s.stage, s.permitted, s.cleared = planned, false, false
	return s.plan
}

// bindStep is what a pod in Bind does next. With no field set, it waits.
type bindStep struct {
	bind        bool
	annotations map[string]string
	// confirm is set when it is to confirm these seats of the plan with the service.
	confirm []*seat
	// unsafe says why the plan has to be made again.
	unsafe string
	lost   string
	plan   *plan
}

func (b *book) nextInBind(s *seat) bindStep {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := s.plan
	if s.lost != "" || p.revising || p.confirming {
		return bindStep{lost: s.lost}
	}
	awaitsSibling := false
	for _, id := range s.bindAfter {
		pod := b.pods.named(id)
		if pod != nil && pod.Status.StartTime != nil {
			continue
		}
		var other *seat
		if pod != nil {
			other = b.seats[pod.UID]
		}
		switch {
		case other != nil && other.plan == p:
			awaitsSibling = true
		case other != nil && other.node == s.node, pod != nil && pod.Spec.NodeName == s.node:
			return bindStep{}
		default:
			// It would have steered this pod to its zone.
			return bindStep{plan: p, unsafe: fmt.Sprintf("pod %s, which was to start first on %s, has gone", id, s.node)}
		}
	}
	s.stage = ready
	// No sibling's deletion can end a lone pod's reservation, which outlasts its deadline, so that call is saved.
	if !s.cleared && p.gang != "" {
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

func (b *book) confirmed(p *plan, seats []*seat) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p.confirming = false
	for _, s := range seats {
		s.cleared = s.plan == p && s.stage >= ready
	}
}

// mayRetry says whether a failed binding is worth another attempt.
func (b *book) mayRetry(s *seat) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return s.lost == "" && !s.plan.revising
}

// setBound returns the seat's plan, and whether that has been given up, or is now complete.
func (b *book) setBound(s *seat) (p *plan, orphaned, complete bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s.stage = bound
	return s.plan, s.lost != "", s.lost == "" && s.plan.hasReached(bound)
}

// beginRevision is false if the plan has ended, or is being revised already.
func (b *book) beginRevision(p *plan) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	isFirst := b.plans[p.id] == p && !p.revising
	p.revising = true
	return isFirst
}

// tally says how far a plan has come.
type tally struct {
	unbound            []*seat
	inFlight, anyBound bool
}

func (b *book) tally(p *plan) tally {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := tally{unbound: p.unbound()}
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

// steadyPlans are those that no revision has in hand.
func (b *book) steadyPlans() (plans []*plan) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range b.plans {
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
