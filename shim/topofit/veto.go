package topofit

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	pb "topofit.io/shim/internal/topofitv1"
)

// How long the scheduler's cache gets to catch up before a refusal is believed.
const secondTryAfter = 100 * time.Millisecond

// These filters judge a node by the pods on it, among them the siblings that a new plan may move.
var occupancyFilters = []string{names.NodeResourcesFit, names.NodePorts, names.InterPodAffinity, names.PodTopologySpread}

// PostFilter reports the other plugins' objections to the service. It also keeps the default preemption from evicting
// for one member of a gang, or from a zone that would not help.
func (p *Plugin) PostFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, statuses framework.NodeToStatusReader) (*framework.PostFilterResult, *fwk.Status) {
	if isUngated(pod) {
		return nil, postFilterUngated(statuses, pod)
	}
	_, notAsked := state.Read(askedKey)
	s := p.plans.seatOf(pod.UID)
	if notAsked != nil && s == nil && !p.asksFor(pod) {
		if standing := p.standing.Load(); len(standing.GetQuotaNamespaces())+len(standing.GetQueueKeys()) == 0 {
			return nil, fwk.NewStatus(fwk.Unschedulable)
		}
		// The default preemption would take pods that a quota guarantees, so the service gets the pod's next cycle.
		p.attempts.sendToService(pod)
		p.waitlist.retry(idOf(pod))
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable)
	}
	if node, isAnswered := p.waitlist.nominationOf(idOf(pod)); isAnswered && s == nil && notAsked == nil {
		return framework.NewPostFilterResultWithNominatedNode(node), fwk.NewStatus(fwk.UnschedulableAndUnresolvable)
	}
	// No node is named "", so this is the verdict on the nodes that no filter was run on.
	if verdict := statuses.Get(""); verdict.Plugin() != "" && verdict.Plugin() != Name {
		p.withhold(pod, s, verdict.Message())
	} else if s != nil && s == seatIn(state) {
		p.reportRefusal(ctx, state, pod, s, statuses.Get(s.node))
		if statuses.Get(s.node).Plugin() == names.DynamicResources {
			// The PostFilter of DynamicResources frees an idle claim that ties the pod elsewhere. Its refusals lead to no preemption.
			return nil, fwk.NewStatus(fwk.Unschedulable)
		}
	}
	return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable)
}

// withhold is for a pod that another plugin's PreFilter refuses outright. That plugin's events will wake it.
func (p *Plugin) withhold(pod *v1.Pod, s *seat, why string) {
	p.attempts.withhold(pod, why)
	p.waitlist.remove(idOf(pod))
	if s == nil {
		return
	}
	if plan := p.plans.planOf(s); plan != nil {
		p.release(plan, fmt.Sprintf("pod %s cannot be scheduled: %s", idOf(pod), why))
	}
}

func (p *Plugin) reportRefusal(ctx context.Context, state fwk.CycleState, pod *v1.Pod, s *seat, refusal *fwk.Status) {
	plan := p.plans.planOf(s)
	// Without a plugin's name, the node is missing from the scheduler's cache.
	mayPass := refusal.Plugin() == "" || slices.Contains(occupancyFilters, refusal.Plugin())
	getsSecondTry := mayPass || refusal.Plugin() == names.DynamicResources
	if plan != nil && mayPass {
		p.clearNominations(podsOf(p.plans.progress(plan).unbound))
	}
	if plan == nil || (getsSecondTry && !p.plans.refused(s, time.Now().Add(secondTryAfter))) {
		return
	}
	avoidance, nodes := p.attempts.nextAvoidance(pod), []string{s.node}
	if !mayPass {
		// A gang may have many such pods, and the first must not forget its nodes before the last has learnt its own.
		avoidance, nodes = max(avoidance, longestAvoidance/4), append(nodes, p.nodesRefusing(ctx, state, pod)...)
	}
	p.veto(plan, &pb.VetoRequest{Pod: s.pod, Nodes: nodes, AvoidMs: uint32(avoidance.Milliseconds()), Reason: refusal.Message()})
}

// nodesRefusing runs the other filters on every node, so that a volume's reach is learnt at once, not node by node.
func (p *Plugin) nodesRefusing(ctx context.Context, state fwk.CycleState, pod *v1.Pod) []string {
	nodes, err := p.handle.SnapshotSharedLister().NodeInfos().List()
	if err != nil {
		return nil
	}
	// The state is copied, because DynamicResources and VolumeBinding note their findings in it.
	state = state.Clone()
	skipped := state.GetSkipFilterPlugins().Clone()
	state.SetSkipFilterPlugins(skipped.Insert(occupancyFilters...).Insert(Name))
	refusing := make([]string, len(nodes))
	p.handle.Parallelizer().Until(ctx, len(nodes), func(i int) {
		if p.handle.RunFilterPlugins(ctx, state, pod, nodes[i]).IsRejected() {
			refusing[i] = nodes[i].Node().Name
		}
	}, Name)
	return slices.DeleteFunc(refusing, func(name string) bool { return name == "" })
}

// Unreserve follows any failure after the filters: of Permit, of a volume or claim, or of the binding.
func (p *Plugin) Unreserve(_ context.Context, state fwk.CycleState, pod *v1.Pod, _ string) {
	if s := seatIn(state); s != nil {
		p.giveUpSeat(pod, s, "another plugin failed it after the filters")
	}
}

func (p *Plugin) giveUpSeat(pod *v1.Pod, s *seat, why string) {
	plan := p.plans.unreserve(s)
	switch {
	case plan == nil:
	case p.pods.live(s.pod, s.uid) == nil:
		p.release(plan, fmt.Sprintf("pod %s was deleted", s.pod))
	default:
		avoidance := p.attempts.nextAvoidance(pod)
		p.attempts.backOff(pod, time.Now())
		p.veto(plan, &pb.VetoRequest{Pod: s.pod, AvoidMs: uint32(avoidance.Milliseconds()), Reason: why})
	}
}
