// Package topofit is a kube-scheduler plugin that carries out the placement service's decisions, and makes none.
package topofit

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/apis/core/validation"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"topofit.io/shim/internal/link"
	pb "topofit.io/shim/internal/topofitv1"
)

// Name is the plugin's name in a profile.
const Name = "Topofit"

const (
	seatKey  fwk.StateKey = Name + "/seat"
	askedKey fwk.StateKey = Name + "/asked"

	reconcileInterval = 50 * time.Millisecond
	cleanUpInterval   = time.Second
)

// Plugin serves one profile.
type Plugin struct {
	ctx    context.Context
	args   Args
	handle framework.Handle
	pods   podCache
	// claims is nil where the scheduler has DRA turned off.
	claims   framework.ResourceClaimTracker
	link     *link.Link
	standing atomic.Pointer[pb.Standing]

	// calls keeps a call that grants or ends a reservation in one piece with its entry in the plan store.
	calls        sync.Mutex
	plans        *planStore
	waitlist     *waitlist
	attempts     attempts
	partialGangs partialGangs
	// preempting has the names of the work whose evictions are being carried out.
	preempting sync.Map
	bindSlots  chan struct{}
}

var _ interface {
	framework.EnqueueExtensions
	framework.PreFilterPlugin
	framework.FilterPlugin
	framework.PostFilterPlugin
	framework.ReservePlugin
	framework.PermitPlugin
	framework.BindPlugin
} = &Plugin{}

// New is the plugin's factory. A scheduler that does not lead gets no pods, so its loops find nothing to do.
func New(ctx context.Context, config runtime.Object, handle framework.Handle) (framework.Plugin, error) {
	args, err := readArgs(config)
	if err != nil {
		return nil, err
	}
	pods := podCache{handle.SharedInformerFactory().Core().V1().Pods().Lister()}
	p := &Plugin{
		ctx:       ctx,
		args:      args,
		handle:    handle,
		pods:      pods,
		link:      link.New(args.link()),
		plans:     newPlanStore(pods),
		bindSlots: make(chan struct{}, maxBindsInFlight),
		waitlist:  newWaitlist(pods),
	}
	if manager := handle.SharedDRAManager(); manager != nil {
		p.claims = manager.ResourceClaims()
		go wait.Until(p.withdrawAllocations, withdrawInterval, ctx.Done())
	}
	go wait.Until(p.allocate, reconcileInterval, ctx.Done())
	go p.link.Run(ctx, p)
	go wait.Until(p.reconcile, reconcileInterval, ctx.Done())
	go wait.Until(p.cleanUp, cleanUpInterval, ctx.Done())
	return p, nil
}

func (p *Plugin) Name() string { return Name }

// EventsToRegister asks only for a pod's own changes. The service's news wakes pods for everything else, since its
// cache may lag behind the scheduler's.
func (p *Plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	hint := func(_ klog.Logger, pod *v1.Pod, oldObj, newObj any) (fwk.QueueingHint, error) {
		before, after, err := schedutil.As[*v1.Pod](oldObj, newObj)
		if err != nil || after.UID != pod.UID || isAlike(before, after) {
			return fwk.QueueSkip, err
		}
		p.waitlist.remove(idOf(pod))
		return fwk.Queue, nil
	}
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: fwk.Pod, ActionType: fwk.Update}, QueueingHintFn: hint},
	}, nil
}

func isAlike(a, b *v1.Pod) bool {
	return equality.Semantic.DeepEqual([]any{a.Labels, a.Annotations, a.Spec}, []any{b.Labels, b.Annotations, b.Spec})
}

// asked marks a cycle in which the earlier plugins let the pod through to this one.
type asked struct{}

func (asked) Clone() fwk.StateData { return asked{} }

// PreFilter narrows the search to the pod's planned node. The first member of a gang to get here has all of it placed.
func (p *Plugin) PreFilter(_ context.Context, state fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) (*framework.PreFilterResult, *fwk.Status) {
	if isUngated(pod) {
		return nil, p.passUngated(pod)
	}
	s := p.plans.seatOf(pod.UID)
	if s == nil && !p.asksFor(pod) {
		p.waitlist.remove(idOf(pod))
		return nil, fwk.NewStatus(fwk.Skip)
	}
	state.Write(askedKey, asked{})
	unchanged := p.attempts.noteCycle(pod)
	if s == nil {
		refusal, isRefused := p.waitlist.report(idOf(pod), time.Now())
		if !isRefused {
			// An error is retried after a backoff, and unlike a refusal it asks no autoscaler for nodes.
			if err := p.place(pod); err != nil && pod.Status.NominatedNodeName != "" {
				// But an error would clear the nomination, which is what keeps the pod's room through a restart.
				return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, err.Error())
			} else if err != nil {
				return nil, fwk.AsStatus(err)
			}
			s = p.plans.seatOf(pod.UID)
			refusal, isRefused = p.waitlist.report(idOf(pod), time.Now())
		}
		if s == nil && isRefused {
			if unchanged {
				p.recordNewReason(pod, refusal)
			}
			return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, asClause(refusal))
		}
		if s == nil {
			return nil, fwk.AsStatus(errors.New("the topofit service has seen the pod bound, or has just changed its plan"))
		}
	}
	if p.plans.awaitsAllocations(s, time.Now()) {
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "topofit has placed the pod, and is allocating its devices")
	}
	state.Write(seatKey, s)
	return &framework.PreFilterResult{NodeNames: sets.New(s.node)}, nil
}

func (p *Plugin) asksFor(pod *v1.Pod) bool {
	standing := p.standing.Load()
	if needsService(pod, standing) {
		return true
	}
	if !concernsService(pod, standing) && !p.attempts.needsPreemption(pod) {
		return false
	}
	_, err := p.link.Session()
	return err == nil
}

// recordNewReason is for an unchanged pod, whose event the scheduler would count as a repeat of the last, text and all.
func (p *Plugin) recordNewReason(pod *v1.Pod, refusal string) {
	if !showsRefusal(pod, refusal) {
		p.handle.EventRecorder().Eventf(pod, nil, v1.EventTypeWarning, "FailedScheduling", "Placing", "%s",
			strings.ToValidUTF8(refusal[:min(len(refusal), validation.NoteLengthLimit)], ""))
	}
}

func (p *Plugin) PreFilterExtensions() framework.PreFilterExtensions { return nil }

// Filter matters for a nominated node, which is tried ahead of PreFilter's choice.
func (p *Plugin) Filter(_ context.Context, state fwk.CycleState, _ *v1.Pod, node fwk.NodeInfo) *fwk.Status {
	if s := seatIn(state); s != nil && s.node != node.Node().Name {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) were not the one that topofit planned")
	}
	return nil
}

// Reserve has nothing to do: the service has reserved the room.
func (p *Plugin) Reserve(context.Context, fwk.CycleState, *v1.Pod, string) *fwk.Status { return nil }

// Permit makes a pod wait until all of its gang has passed the filters.
func (p *Plugin) Permit(_ context.Context, state fwk.CycleState, _ *v1.Pod, _ string) (*fwk.Status, time.Duration) {
	s := seatIn(state)
	if s == nil {
		return nil, 0
	}
	waitTime, siblings, err := p.plans.assume(s, time.Now())
	if err != nil {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, withdrawn(err.Error())), 0
	}
	if waitTime > 0 {
		return fwk.NewStatus(fwk.Wait), waitTime
	}
	p.allow(siblings)
	return nil, 0
}

func seatIn(state fwk.CycleState) *seat {
	data, _ := state.Read(seatKey)
	s, _ := data.(*seat)
	return s
}
