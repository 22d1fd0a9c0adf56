package topofit

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	fwk "k8s.io/kube-scheduler/framework"

	pb "topofit.io/shim/internal/topofitv1"
)

const (
	pollInterval       = 10 * time.Millisecond
	bindRetryInterval  = 500 * time.Millisecond
	settlePollInterval = 130 * time.Millisecond
	// Thousands of bindings at once would make the API server drop its watchers, and be no faster.
	maxBindsInFlight = 32
)

// Bind waits until the whole gang is ready and the pods that must reach the kubelet first have started. Then it binds,
// with the plan in an annotation.
func (p *Plugin) Bind(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node string) *fwk.Status {
	s := seatIn(state)
	if s == nil {
		return fwk.NewStatus(fwk.Skip)
	}
	annotations, err := p.awaitBindable(ctx, s)
	if err != nil {
		return fwk.AsStatus(err)
	}
	binding := &v1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Annotations: annotations},
		Target:     v1.ObjectReference{Kind: "Node", Name: node},
	}
	if err := p.post(ctx, s, binding); err != nil {
		p.giveUpSeat(pod, s, err.Error())
		state.Delete(seatKey)
		return fwk.AsStatus(err)
	}
	switch plan, orphaned, complete := p.plans.setBound(s); {
	case orphaned && plan.gang != "":
		p.partialGangs.add(plan.gang, pod, time.Now().Add(plan.timeout), true)
	case complete:
		p.finish(plan)
	}
	return nil
}

func (p *Plugin) awaitBindable(ctx context.Context, s *seat) (annotations map[string]string, err error) {
	err = wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) {
		step := p.plans.nextInBind(s)
		switch {
		case step.lost != "":
			return false, errors.New(withdrawn(step.lost))
		case step.unsafe != "":
			p.release(step.plan, step.unsafe)
		case step.confirm != nil:
			p.confirm(step.plan, step.confirm)
		}
		annotations = step.annotations
		return step.bind, nil
	})
	return annotations, err
}

// confirm makes sure, just before the point of no return, that the service still has the reservation and will keep it.
func (p *Plugin) confirm(plan *plan, seats []*seat) {
	var answer *pb.ConfirmResponse
	session, err := p.link.Session()
	if err == nil {
		answer, err = session.Confirm(&pb.ConfirmRequest{Reservation: plan.id, Pods: podsOf(seats), WithAllocations: p.claims != nil})
	}
	p.releaseIfEnded(plan, err)
	if err != nil {
		seats = nil
		time.Sleep(bindRetryInterval)
	} else if answer.GetAwaitsAllocations() {
		seats = nil
		time.Sleep(settlePollInterval)
	}
	p.plans.setConfirmed(plan, seats)
}

func (p *Plugin) releaseIfEnded(plan *plan, confirmErr error) {
	if code := status.Code(confirmErr); code == codes.NotFound || code == codes.InvalidArgument {
		p.release(plan, "the topofit service no longer held it")
	}
}

// post keeps the seat through failures that may pass, since the pod's siblings are being bound meanwhile.
func (p *Plugin) post(ctx context.Context, s *seat, binding *v1.Binding) (failure error) {
	pods := p.handle.ClientSet().CoreV1().Pods(binding.Namespace)
	_ = wait.PollUntilContextCancel(ctx, bindRetryInterval, true, func(ctx context.Context) (bool, error) {
		p.bindSlots <- struct{}{}
		failure = pods.Bind(ctx, binding, metav1.CreateOptions{})
		<-p.bindSlots
		if apierrors.IsConflict(failure) {
			// An earlier attempt may have succeeded without its answer arriving.
			pod, err := pods.Get(ctx, binding.Name, metav1.GetOptions{})
			if err == nil && pod.UID == s.uid && pod.Spec.NodeName == s.node {
				failure = nil
			}
		}
		return failure == nil || isFinal(failure) || !p.plans.mayRetry(s), nil
	})
	return failure
}

func isFinal(err error) bool {
	var answer apierrors.APIStatus
	return errors.As(err, &answer) && answer.Status().Code < 500 && !apierrors.IsTooManyRequests(err)
}
