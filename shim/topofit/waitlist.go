package topofit

import (
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	pb "topofit.io/shim/internal/topofitv1"
)

const (
	answerLifetime = 30 * time.Second
	// refusalCost is what a refusal costs the scheduler beside the call: an event and a status patch.
	refusalCost = 2 * time.Millisecond
	// Retries that fail get at most one part in this many of the scheduler's time.
	retryPauseFactor = 5
	maxPause         = 10 * time.Second
	// A refusal whose figures alone have changed is not reported again sooner than this, and this much more per member.
	reportAgainAfter, reportAgainPerPod = 2 * time.Second, 50 * time.Millisecond
)

// answer is one refusal of a gang or a lone pod.
type answer struct {
	at   time.Time
	pods int
	// news is how much the service had announced when the call was made.
	news uint64
	// expired means that the next member to get a scheduling cycle asks again.
	expired bool
}

type waiter struct {
	answer        *answer
	code, message string
	// nominated is the node that is being cleared for the pod, if any.
	nominated string
	// The reported fields are what the pod's own condition says, and since when.
	reportedCode, reportedMessage string
	reportedAt, activateAt        time.Time
	// unverified is set until the pod's condition has been compared with what was reported.
	unverified bool
}

// waitlist remembers refusals, so that one call answers for a whole gang and one member's retry stands for all.
type waitlist struct {
	pods podCache

	mu       sync.Mutex
	waiters  map[string]*waiter
	news     uint64
	resumeAt time.Time
}

func newWaitlist(pods podCache) *waitlist {
	return &waitlist{pods: pods, waiters: map[string]*waiter{}}
}

// hear notes that waiting work may fit now.
func (w *waitlist) hear() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.news++
}

// mark is taken before a call, so that news which overtakes the answer still counts.
func (w *waitlist) mark() uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.news
}

func (w *waitlist) refuse(unplaced []*pb.Unplaced, nominations map[string]string, mark uint64, asked, now time.Time) {
	if len(unplaced) == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	shared := &answer{at: now, pods: len(unplaced), news: mark}
	for _, pod := range unplaced {
		entry := w.entry(pod.Pod)
		entry.answer, entry.code, entry.message = shared, pod.Code, pod.Message
		entry.nominated = nominations[pod.Pod]
	}
	w.resumeAt = later(w.resumeAt, asked).Add(retryPauseFactor * (now.Sub(asked) + refusalCost))
	if limit := now.Add(maxPause); w.resumeAt.After(limit) {
		w.resumeAt = limit
	}
}

// retry lists pods that have no answer, to be tried at the next opportunity.
func (w *waitlist) retry(pods ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	shared := &answer{expired: true}
	for _, id := range pods {
		w.waiters[id] = &waiter{answer: shared}
	}
}

// retryOnNews is for a pod whose call failed. Its own backoff retries it too.
func (w *waitlist) retryOnNews(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiters[id] = &waiter{answer: &answer{news: w.news}}
}

func (w *waitlist) entry(id string) *waiter {
	if w.waiters[id] == nil {
		w.waiters[id] = &waiter{}
	}
	return w.waiters[id]
}

func (w *waitlist) remove(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.waiters, id)
}

// report returns the pod's refusal if it still stands. The caller passes it on.
func (w *waitlist) report(id string, now time.Time) (string, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	entry := w.waiters[id]
	if entry == nil || entry.answer.expired || now.Sub(entry.answer.at) > answerLifetime {
		return "", false
	}
	entry.reportedCode, entry.reportedMessage, entry.reportedAt = entry.code, entry.message, now
	entry.unverified = true
	return entry.message, true
}

// nominationOf is false for a pod that has no answer.
func (w *waitlist) nominationOf(id string) (string, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if entry := w.waiters[id]; entry != nil && entry.code != "" {
		return entry.nominated, true
	}
	return "", false
}

// due returns one pod for each refusal that may be out of date, and the pods whose conditions are.
func (w *waitlist) due(now time.Time) (pods []*v1.Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	woken := map[*answer]bool{}
	for id, entry := range w.waiters {
		w.verify(id, entry, now)
		answer := entry.answer
		wakes := (answer.expired || answer.news < w.news) && !woken[answer] && !now.Before(w.resumeAt)
		if !wakes && !entry.isConditionStale(now) {
			continue
		}
		pod := w.pods.unbound(id)
		if pod == nil {
			continue
		}
		if wakes {
			answer.expired, woken[answer] = true, true
		}
		entry.activateAt = now.Add(activateInterval)
		pods = append(pods, pod)
	}
	return pods
}

// verify has a refusal reported again if an earlier failure, which the scheduler reports in the background, got the last word.
func (w *waitlist) verify(id string, entry *waiter, now time.Time) {
	if !entry.unverified || now.Sub(entry.reportedAt) <= entry.waitTime() {
		return
	}
	entry.unverified = false
	if pod := w.pods.unbound(id); pod != nil && !showsRefusal(pod, entry.reportedMessage) {
		entry.reportedMessage = ""
	}
}

func showsRefusal(pod *v1.Pod, refusal string) bool {
	_, condition := podutil.GetPodCondition(&pod.Status, v1.PodScheduled)
	return condition != nil && strings.Contains(condition.Message, asClause(refusal))
}

func (entry *waiter) waitTime() time.Duration {
	return reportAgainAfter + time.Duration(entry.answer.pods)*reportAgainPerPod
}

func (entry *waiter) isConditionStale(now time.Time) bool {
	return entry.message != entry.reportedMessage && now.After(entry.activateAt) &&
		(entry.code != entry.reportedCode || now.Sub(entry.reportedAt) > entry.waitTime())
}

// prune forgets the pods that no longer wait.
func (w *waitlist) prune() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id := range w.waiters {
		if w.pods.unbound(id) == nil {
			delete(w.waiters, id)
		}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
