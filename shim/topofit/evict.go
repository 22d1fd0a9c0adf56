package topofit

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	pb "topofit.io/shim/internal/topofitv1"
)

const (
	evictionWorkers = 16
	// The operator takes over the pods whose DisruptionTarget message has this prefix.
	handoverPrefix = "topofit-scheduler: "
	// This allows for a new leader of the operator, and for its own wait on a suspended workload.
	handoverTimeout = time.Minute
)

// preempt carries out the service's evictions, once the nominations that keep the freed room are stored.
// What fails is listed again in the answer to the next attempt.
func (p *Plugin) preempt(nominations map[string]string, evictions []*pb.Eviction) {
	name := evictions[0].For
	if _, isUnderWay := p.preempting.LoadOrStore(name, true); isUnderWay {
		return
	}
	defer p.preempting.Delete(name)

	var tasks []func() error
	for id, node := range nominations {
		tasks = append(tasks, func() error { return p.nominate(id, node) })
	}
	if !p.runAll(name, tasks) {
		return
	}
	tasks = nil
	for _, victim := range evictions {
		if pod := p.pods.live(victim.Pod, types.UID(victim.Uid)); pod != nil {
			note := fmt.Sprintf("Preempted from node %s to make room for %s", victim.Node, victim.For)
			tasks = append(tasks, func() error { return p.evict(pod, v1.PodReasonPreemptionByScheduler, "Preempted", note) })
		}
	}
	p.runAll(name, tasks)
}

func (p *Plugin) runAll(preemptor string, tasks []func() error) (succeeded bool) {
	var failed atomic.Bool
	workqueue.ParallelizeUntil(p.ctx, evictionWorkers, len(tasks), func(i int) {
		if err := tasks[i](); err != nil && !failed.Swap(true) {
			klog.FromContext(p.ctx).Error(err, "Could not preempt", "for", preemptor)
		}
	})
	if failed.Load() {
		// No news of the service's would lead to another attempt.
		time.AfterFunc(cleanUpInterval, func() { p.waitlist.hear(&pb.WatchResponse{Everything: true}, time.Now()) })
	}
	return !failed.Load()
}

func (p *Plugin) nominate(id, node string) error {
	pod := p.pods.unbound(id)
	if pod == nil {
		return fmt.Errorf("pod %s does not wait", id)
	}
	status := pod.Status.DeepCopy()
	status.NominatedNodeName = node
	return schedutil.PatchPodStatus(p.ctx, p.handle.ClientSet(), pod.Name, pod.Namespace, &pod.Status, status)
}

// clearNominations is for a plan's pods. A sibling's old nomination would count against a pod in the filters.
func (p *Plugin) clearNominations(pods []string) {
	for _, id := range pods {
		if pod := p.pods.unbound(id); pod != nil && pod.Status.NominatedNodeName != "" {
			p.handle.DeleteNominatedPodIfExists(pod)
		}
	}
}

// evict marks the pod as disrupted first, so that a Job's failure policy need not count it. With OperatorEvicts, the mark
// hands an owned pod to the operator, which suspends its workload, and a later call deletes the pod only if that is overdue.
func (p *Plugin) evict(pod *v1.Pod, conditionReason, eventReason, note string) error {
	client, marked := p.handle.ClientSet(), pod.Status.DeepCopy()
	condition := v1.PodCondition{Type: v1.DisruptionTarget, Status: v1.ConditionTrue, Reason: conditionReason, Message: note}
	handsOver := p.args.OperatorEvicts && metav1.GetControllerOf(pod) != nil
	if _, before := podutil.GetPodCondition(marked, v1.DisruptionTarget); handsOver && isHandedOver(before) {
		if time.Since(before.LastTransitionTime.Time) < handoverTimeout {
			return nil
		}
		handsOver = false
	} else if handsOver {
		condition.Message = handoverPrefix + note
	}
	podutil.UpdatePodCondition(marked, &condition)
	err := schedutil.PatchPodStatus(p.ctx, client, pod.Name, pod.Namespace, &pod.Status, marked)
	if err == nil && !handsOver {
		onlyThisPod := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
		err = client.CoreV1().Pods(pod.Namespace).Delete(p.ctx, pod.Name, onlyThisPod)
	}
	if err == nil {
		p.handle.EventRecorder().Eventf(pod, nil, v1.EventTypeWarning, eventReason, "Deleting", "%s", note)
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func isHandedOver(condition *v1.PodCondition) bool {
	return condition != nil && condition.Status == v1.ConditionTrue && strings.HasPrefix(condition.Message, handoverPrefix)
}
