package topofit

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"topofit.io/shim/internal/link"
	pb "topofit.io/shim/internal/topofitv1"
)

// A reservation outlasts its plan by the time that the service may need to notice a stalled watch.
const reservationMargin = time.Minute

// place has the service plan the pod and its waiting siblings, and records the answer.
func (p *Plugin) place(pod *v1.Pod) error {
	session, err := p.link.Session()
	if err == nil {
		request := p.reserving(jsonOf(pod))
		request.Preempt, request.MayDefer = true, true
		if request.WithSiblings = mayBeInGang(pod); request.WithSiblings {
			// The service knows withheld pods by name, and a deleted pod's name may be its replacement's.
			p.attempts.prune(p.pods)
			request.Withheld = p.attempts.withheldIn(pod.Namespace)
		}
		p.calls.Lock()
		defer p.calls.Unlock()
		err = p.record(plan{member: pod}, func() (*pb.PlaceResponse, error) { return session.Place(request) })
	}
	if err != nil {
		p.waitlist.retryOnNews(idOf(pod))
		return errors.New(status.Convert(err).Message())
	}
	return nil
}

func (p *Plugin) reserving(pods ...string) *pb.PlaceRequest {
	ttl := p.args.GangTimeout.Duration + reservationMargin
	return &pb.PlaceRequest{Pods: pods, Reserve: true, TtlMs: uint32(ttl.Milliseconds())}
}

// record makes a call and records what it placed and refused. `before` has a member of the gang, and any deadline to be kept.
func (p *Plugin) record(before plan, call func() (*pb.PlaceResponse, error)) error {
	mark, asked := p.waitlist.mark(), time.Now()
	response, err := call()
	if err != nil {
		return err
	}
	now := time.Now()
	for _, reservation := range response.GetReservations() {
		fresh := before
		if fresh.deadline.IsZero() {
			fresh.timeout = p.args.GangTimeout.Duration
			if reservation.TimeoutMs != nil {
				fresh.timeout = time.Duration(reservation.GetTimeoutMs()) * time.Millisecond
			}
			fresh.deadline = now.Add(fresh.timeout)
		}
		fresh.leftOut = slices.ContainsFunc(response.GetUnplaced(), func(pod *pb.Unplaced) bool {
			return pod.Gang != nil && pod.GetGang() == reservation.GetGang()
		})
		// Where only some of a gang went through gates, its reservation also has the seats that the operator sees to.
		reservation.Seats = slices.DeleteFunc(reservation.Seats, func(seat *pb.Seat) bool {
			pod := p.pods.live(seat.Pod, types.UID(seat.Uid))
			return pod != nil && (isGated(pod) || isUngated(pod))
		})
		p.plans.adopt(reservation, fresh)
		for _, seat := range reservation.Seats {
			p.waitlist.remove(seat.Pod)
			p.clearNominations([]string{seat.Pod})
		}
	}
	p.waitlist.refuse(response.GetUnplaced(), response.GetNominations(), mark, asked, now)
	if slices.ContainsFunc(response.GetUnplaced(), func(pod *pb.Unplaced) bool { return pod.Code == codeSearching }) {
		// Nothing is evicted, and no gang taken to be partly bound, before the search has a result.
		return nil
	}
	if len(response.GetEvictions()) > 0 {
		go p.preempt(response.Nominations, response.Evictions)
	}
	for _, gang := range response.GetGangs() {
		if gang.Running > 0 && gang.Placed == 0 {
			p.partialGangs.add(gang.Gang, before.member, now.Add(p.args.GangTimeout.Duration), false)
		}
	}
	return nil
}

// release gives up the unbound part of a plan. Its pods are tried again.
func (p *Plugin) release(plan *plan, why string) {
	p.revise(plan, why, func(session *link.Session, unbound []string) (*pb.PlaceResponse, error) {
		return nil, session.Release(&pb.ReleaseRequest{Reservation: plan.id, Unbound: unbound})
	})
}

// veto has the unbound part of a plan placed again, beside the bound part.
func (p *Plugin) veto(plan *plan, request *pb.VetoRequest) {
	why := "pod " + request.Pod + " was refused its node: " + request.Reason
	p.revise(plan, why, func(session *link.Session, unbound []string) (*pb.PlaceResponse, error) {
		request.Reservation, request.Unbound = plan.id, unbound
		response, err := session.Veto(request)
		if err != nil {
			err = errors.Join(err, session.Release(&pb.ReleaseRequest{Reservation: plan.id, Unbound: unbound}))
		}
		return response, err
	})
}

// revise stops a plan at once and replaces it in the background, when its bindings in flight have landed.
// If the service cannot be told, the reservation expires, or comes back as the answer to the pods' next attempt.
func (p *Plugin) revise(plan *plan, why string, call func(*link.Session, []string) (*pb.PlaceResponse, error)) {
	if !p.plans.beginRevision(plan) {
		return
	}
	logger := klog.FromContext(p.ctx).WithValues("plan", plan.id, "gang", plan.gang)
	logger.V(2).Info("Withdrawing a plan", "cause", why)
	go func() {
		_ = wait.PollUntilContextCancel(p.ctx, pollInterval, true, func(context.Context) (bool, error) {
			return !p.plans.progress(plan).inFlight, nil
		})
		p.calls.Lock()
		defer p.calls.Unlock()
		defer p.plans.endRevision(plan)
		session, err := p.link.Session()
		err = p.replace(plan, why, func(unbound []*seat) (*pb.PlaceResponse, error) {
			if err != nil {
				return nil, err
			}
			return call(session, podsOf(unbound))
		})
		if err != nil {
			logger.V(2).Info("The service could not be told that a plan is withdrawn", "err", err)
		}
	}()
}

// replace records the call's answer in place of the plan, whose deadline it inherits.
func (p *Plugin) replace(old *plan, why string, call func(unbound []*seat) (*pb.PlaceResponse, error)) error {
	sofar := p.plans.progress(old)
	if old.gang != "" {
		p.partialGangs.add(old.gang, old.member, time.Now().Add(old.timeout), sofar.anyBound)
	}
	// The pods are listed for a retry first, so that the answer can overrule that.
	p.waitlist.retry(podsOf(sofar.unbound)...)
	var kept *pb.Reservation
	err := p.record(plan{member: old.member, timeout: old.timeout, deadline: old.deadline}, func() (*pb.PlaceResponse, error) {
		response, err := call(sofar.unbound)
		for _, reservation := range response.GetReservations() {
			if reservation.Id == old.id {
				kept = reservation
			}
		}
		return response, err
	})
	if kept != nil && err == nil {
		p.plans.keep(old, kept, why)
	} else {
		p.plans.drop(old, why)
	}
	return err
}

func (p *Plugin) finish(plan *plan) {
	p.plans.drop(plan, "it is complete")
	p.partialGangs.remove(plan.gang)
	if p.plans.progress(plan).leftOut {
		p.partialGangs.add(plan.gang, plan.member, time.Now().Add(plan.timeout), true)
	}
}

// Connected reasserts the plans in progress, of which a new leader knows nothing.
func (p *Plugin) Connected(session *link.Session) {
	p.calls.Lock()
	defer p.calls.Unlock()
	// The time that the service was away is not the gangs' to lose.
	p.partialGangs.postponeAll(time.Now().Add(p.args.GangTimeout.Duration))
	for _, plan := range p.plans.steadyPlans() {
		err := p.replace(plan, "the topofit service could no longer hold it", func(unbound []*seat) (*pb.PlaceResponse, error) {
			request := p.reserving()
			request.Pinned = map[string]string{}
			for _, s := range unbound {
				if pod := p.pods.live(s.pod, s.uid); pod != nil {
					request.Pods, request.Pinned[s.pod] = append(request.Pods, jsonOf(pod)), s.node
				}
			}
			if len(request.Pods) == 0 {
				return nil, nil
			}
			response, err := session.Place(request)
			// A refusal of these nodes says nothing of others.
			return &pb.PlaceResponse{Reservations: response.GetReservations()}, err
		})
		if err != nil {
			klog.FromContext(p.ctx).Error(err, "Could not reassert a plan", "plan", plan.id, "gang", plan.gang)
		}
	}
}

// Heard takes the service's news.
func (p *Plugin) Heard(news *pb.WatchResponse) {
	if news.Standing != nil {
		p.standing.Store(news.Standing)
	}
	p.waitlist.hear(news, time.Now())
	for _, id := range news.LostReservations {
		// The news may overtake the answer that granted the reservation.
		p.calls.Lock()
		plan := p.plans.planNamed(id)
		p.calls.Unlock()
		if plan != nil {
			p.release(plan, "one of its pods was deleted or bound elsewhere")
		}
	}
}
