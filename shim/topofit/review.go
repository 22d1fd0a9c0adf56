package topofit

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// An activation is lost if it meets the pod on its way back to the queue, so it is repeated.
const nudgeInterval = time.Second

// chores are what a review of the book has found to do. They follow from its state alone, so a missed event or a
// lost race delays a plan but cannot strand it.
type chores struct {
	activate []*v1.Pod
	allow    []types.UID
	reject   map[types.UID]string
	// absent are the pods that had no turn before their plan's deadline.
	absent   []*v1.Pod
	release  map[*plan]string
	complete []*plan
}

func (b *book) review(now time.Time) chores {
	b.mu.Lock()
	defer b.mu.Unlock()
	todo := chores{reject: map[types.UID]string{}, release: map[*plan]string{}}
	for s := range b.leaving {
		todo.reject[s.uid] = s.lost
	}
	for _, p := range b.plans {
		if p.revising {
			continue
		}
		for _, s := range p.seats {
			b.reviewSeat(s, now, &todo)
		}
		switch {
		case todo.release[p] != "":
		case p.hasReached(bound):
			todo.complete = append(todo.complete, p)
		case now.After(p.deadline):
			todo.release[p] = fmt.Sprintf("it was not bound within %s: %s", p.timeout, p.obstacle())
		case p.hasReached(assumed):
			// Even those that were allowed before, which may not have been waiting yet.
			for _, s := range p.seats {
				if s.stage == assumed {
					todo.allow = append(todo.allow, s.uid)
				}
			}
		}
	}
	return todo
}

func (b *book) reviewSeat(s *seat, now time.Time, todo *chores) {
	if s.stage >= binding {
		return
	}
	pod := b.pods.live(s.pod, s.uid)
	switch {
	case pod == nil:
		if s.seen {
			todo.release[s.plan] = fmt.Sprintf("pod %s was deleted", s.pod)
		}
		return
	case pod.Spec.NodeName == s.node && s.stage == planned:
		// The scheduler that began this plan has bound it.
		s.stage = bound
	case pod.Spec.NodeName != "" && pod.Spec.NodeName != s.node:
		todo.release[s.plan] = fmt.Sprintf("pod %s was bound to %s", s.pod, pod.Spec.NodeName)
	case s.stage != planned:
	case now.After(s.plan.deadline):
		todo.absent = append(todo.absent, pod)
	case !now.Before(s.nudgeAt):
		s.nudgeAt = now.Add(nudgeInterval)
		todo.activate = append(todo.activate, pod)
	}
	s.seen = true
}

// obstacle describes the pod that is furthest behind.
func (p *plan) obstacle() string {
	var last *seat
	for _, s := range p.seats {
		if last == nil || s.stage < last.stage || (s.stage == last.stage && s.pod < last.pod) {
			last = s
		}
	}
	switch {
	case last.stage == planned:
		return fmt.Sprintf("pod %s did not pass the scheduler's own checks", last.pod)
	case last.stage < binding && len(last.bindAfter) > 0:
		return fmt.Sprintf("pod %s waited for %s to start on %s", last.pod, last.bindAfter[0], last.node)
	case last.stage == assumed:
		return fmt.Sprintf("the volumes or claims of pod %s were not ready", last.pod)
	case last.stage == ready:
		return "the topofit service did not confirm the plan"
	default:
		return fmt.Sprintf("the API server did not accept the binding of pod %s", last.pod)
	}
}
