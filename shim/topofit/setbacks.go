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
	// A pod that failed after its filters rests for this share of the time that it avoids the node.
	restShare = 8
)

type setback struct {
	pod string
	// withheld says why the pod cannot be bound anywhere, which only the scheduler knows.
	withheld  string
	avoidance time.Duration
	restUntil time.Time
	// referred is set for a pod that needs the service only to preempt.
	referred bool
	// version is the pod's resource version at its latest turn.
	version string
}

// setbacks remembers, for pods that still wait, what went wrong on the scheduler's side.
type setbacks struct {
	mu    sync.Mutex
	byPod map[types.UID]*setback
}

func (s *setbacks) of(pod *v1.Pod) *setback {
	if s.byPod == nil {
		s.byPod = map[types.UID]*setback{}
	}
	if s.byPod[pod.UID] == nil {
		s.byPod[pod.UID] = &setback{pod: idOf(pod)}
	}
	return s.byPod[pod.UID]
}

// withhold keeps a pod out of its siblings' plans until it has had a turn of its own.
func (s *setbacks) withhold(pod *v1.Pod, why string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.of(pod).withheld = why
}

func (s *setbacks) refer(pod *v1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.of(pod).referred = true
}

func (s *setbacks) isReferred(pod *v1.Pod) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.byPod[pod.UID]
	return entry != nil && entry.referred
}

// noteTurn ends any withholding, and says whether the pod is unchanged since its last turn.
func (s *setbacks) noteTurn(pod *v1.Pod) (unchanged bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.of(pod)
	unchanged = entry.version == pod.ResourceVersion
	entry.withheld, entry.version = "", pod.ResourceVersion
	return unchanged
}

func (s *setbacks) withheldIn(namespace string) map[string]string {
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

// strike returns how long the pod is to avoid a node: briefly at first, since most causes pass, and then ever longer.
func (s *setbacks) strike(pod *v1.Pod) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.of(pod)
	entry.avoidance = min(max(2*entry.avoidance, firstAvoidance), longestAvoidance)
	return entry.avoidance
}

// rest keeps a pod that fails on every node from trying them all as fast as it can.
func (s *setbacks) rest(pod *v1.Pod, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.of(pod)
	entry.restUntil = now.Add(entry.avoidance / restShare)
}

func (s *setbacks) isResting(pod *v1.Pod, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.byPod[pod.UID]
	return entry != nil && now.Before(entry.restUntil)
}

func (s *setbacks) prune(pods podCache) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for uid, entry := range s.byPod {
		if pod := pods.unbound(entry.pod); pod == nil || pod.UID != uid {
			delete(s.byPod, uid)
		}
	}
}
