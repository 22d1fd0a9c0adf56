package topofit

import (
	"regexp"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
)

// reconcile moves the scheduler's queue and its waiting pods to where the plan store and the waitlist want them.
func (p *Plugin) reconcile() {
	now := time.Now()
	todo := p.plans.nextActions(now)
	for _, pod := range todo.absent {
		p.attempts.withhold(pod, "the scheduler has not got to it, perhaps because a resource claim is missing")
	}
	for plan, why := range todo.release {
		p.release(plan, why)
	}
	for _, plan := range todo.complete {
		p.finish(plan)
	}
	for uid, why := range todo.reject {
		if waiting := p.handle.GetWaitingPod(uid); waiting != nil {
			waiting.Reject(Name, withdrawn(why))
		}
	}
	p.allow(todo.allow)
	if _, err := p.link.Session(); err == nil {
		todo.activate = append(todo.activate, p.waitlist.due(now)...)
	}
	p.activate(todo.activate, now)
}

func (p *Plugin) cleanUp() {
	p.waitlist.prune(time.Now())
	p.attempts.prune(p.pods)
	p.checkPartialGangs(time.Now())
}

func (p *Plugin) allow(pods []types.UID) {
	for _, uid := range pods {
		if waiting := p.handle.GetWaitingPod(uid); waiting != nil {
			waiting.Allow(Name)
		}
	}
}

// activate wakes the pods in one step, so that the queue orders them by priority.
func (p *Plugin) activate(pods []*v1.Pod, now time.Time) {
	byID := make(map[string]*v1.Pod, len(pods))
	for _, pod := range pods {
		if !p.attempts.isBackingOff(pod, now) {
			byID[idOf(pod)] = pod
		}
	}
	if len(byID) > 0 {
		p.handle.Activate(klog.FromContext(p.ctx), byID)
	}
}

func withdrawn(why string) string {
	return "topofit withdrew its plan because " + why
}

var nodeCountPrefix = regexp.MustCompile(`^0/\d+ nodes are available: `)

// asClause drops what the scheduler puts around a refusal itself.
func asClause(text string) string {
	return strings.TrimSuffix(nodeCountPrefix.ReplaceAllString(text, ""), ".")
}
