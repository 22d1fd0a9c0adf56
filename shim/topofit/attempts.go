package topofit

import (
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	firstAvoidance, longestAvoidance = time.Second, time.Minute
	// A pod that failed after its filters backs off for one part in this many of the time that it avoids the node.
	backoffDivisor = 8
)

// attempt is what a pod's scheduling cycles have shown so far.
type attempt struct {
	pod string
	// withheld says why the pod cannot be bound anywhere, which only the scheduler knows.
	withheld     string
	avoidance    time.Duration
	backoffUntil time.Time
	// needsPreemption is set for a pod that needs the service only to preempt.
	needsPreemption bool
	// version is the pod's resource version in its latest scheduling cycle.
	version string
}

// attempts remembers, for pods that still wait, what went wrong on the scheduler's side.
type attempts struct {
	mu    sync.Mutex
	byPod map[types.UID]*attempt
}

func (s *attempts) of(pod *v1.Pod) *attempt {
	if s.byPod == nil {
		s.byPod = map[types.UID]*attempt{}
	}
	if s.byPod[pod.UID] == nil {
		s.byPod[pod.UID] = &attempt{pod: idOf(pod)}
	}
	return s.byPod[pod.UID]
}

// withhold keeps a pod out of its siblings' plans until it has had a scheduling cycle of its own.
func (s *attempts) withhold(pod *v1.Pod, why string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.of(pod).withheld = why
}

// sendToService has the pod's next cycle go to the service, which alone may preempt for it.
func (s *attempts) sendToService(pod *v1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.of(pod).needsPreemption = true
}

func (s *attempts) needsPreemption(pod *v1.Pod) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.byPod[pod.UID]
	return entry != nil && entry.needsPreemption
}

// noteCycle ends any withholding, and says whether the pod is unchanged since its last cycle.
func (s *attempts) noteCycle(pod *v1.Pod) (unchanged bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.of(pod)
	unchanged = entry.version == pod.ResourceVersion
	entry.withheld, entry.version = "", pod.ResourceVersion
	return unchanged
}

func (s *attempts) isWithheld(pod *v1.Pod) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.byPod[pod.UID]
	return entry != nil && entry.withheld != ""
}

func (s *attempts) withheldIn(namespace string) map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	reasons := map[string]string{}
	for _, entry := range s.byPod {
		if entry.withheld != "" && strings.HasPrefix(entry.pod, namespace+"/") {
			reasons[entry.pod] = entry.withheld
		}
	}
	return reasons
}

// nextAvoidance returns how long the pod is to avoid a node: briefly at first, since most causes pass, and then ever longer.
func (s *attempts) nextAvoidance(pod *v1.Pod) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.of(pod)
	entry.avoidance = min(max(2*entry.avoidance, firstAvoidance), longestAvoidance)
	return entry.avoidance
}

// backOff keeps a pod that fails on every node from trying them all as fast as it can.
func (s *attempts) backOff(pod *v1.Pod, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.of(pod)
	entry.backoffUntil = now.Add(entry.avoidance / backoffDivisor)
}

func (s *attempts) isBackingOff(pod *v1.Pod, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.byPod[pod.UID]
	return entry != nil && now.Before(entry.backoffUntil)
}

func (s *attempts) prune(pods podCache) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for uid, entry := range s.byPod {
		if pod := pods.unbound(entry.pod); pod == nil || pod.UID != uid {
			delete(s.byPod, uid)
		}
	}
}
