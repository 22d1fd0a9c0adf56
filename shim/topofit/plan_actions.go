package topofit

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// An activation is lost if it meets the pod on its way back to the queue, so it is repeated.
const activateInterval = time.Second

// actions are what the plans need done. They follow from the store's state alone, so a missed event or a
// lost race delays a plan but cannot strand it.
type actions struct {
	activate []*v1.Pod
	allow    []types.UID
	reject   map[types.UID]string
	// absent are the pods that had no scheduling cycle before their plan's deadline.
	absent   []*v1.Pod
	release  map[*plan]string
	complete []*plan
}

func (store *planStore) nextActions(now time.Time) actions {
	store.mu.Lock()
	defer store.mu.Unlock()
	todo := actions{reject: map[types.UID]string{}, release: map[*plan]string{}}
	for s := range store.leaving {
		todo.reject[s.uid] = s.lost
	}
	for _, p := range store.plans {
		if p.revising {
			continue
		}
		for _, s := range p.seats {
			store.addSeatActions(s, now, &todo)
		}
		switch {
		case todo.release[p] != "":
		case p.hasReached(bound):
			todo.complete = append(todo.complete, p)
		case now.After(p.deadline):
			todo.release[p] = fmt.Sprintf("it was not bound within %s: %s", p.timeout, p.obstacle())
		case p.hasReached(assumed):
			// Pods that were allowed before are allowed again, since they may not have been waiting yet.
			for _, s := range p.seats {
				if s.stage == assumed {
					todo.allow = append(todo.allow, s.uid)
				}
			}
		}
	}
	return todo
}

func (store *planStore) addSeatActions(s *seat, now time.Time, todo *actions) {
	if s.stage >= binding {
		return
	}
	pod := store.pods.live(s.pod, s.uid)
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
	case s.plan.awaitsAllocations(now):
	case !now.Before(s.activateAt):
		s.activateAt = now.Add(activateInterval)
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
	case p.allocating:
		return "some of its resource claims were missing, or could not be allocated"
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
