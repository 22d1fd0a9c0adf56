package topofit

import (
	"slices"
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
	// News that does not name a gang makes it ask about its running search at most this often.
	searchPollInterval = time.Second
	maxPause           = 10 * time.Second
	// A refusal whose figures alone have changed is not reported again sooner than this, and this much more per member.
	reportAgainAfter, reportAgainPerPod = 2 * time.Second, 50 * time.Millisecond
)

// codeSearching is no verdict: the service goes on searching for the gang, and names it in the news when it is done.
const codeSearching = "searching"

// answer is one refusal of a gang or a lone pod, or the word that a gang's search goes on.
type answer struct {
	at   time.Time
	pods int
	// news is the number of the latest Watch message when the call was made, and searchNews when its search began.
	news, searchNews uint64
	searching        bool
	// expired means that the next member to get a scheduling cycle asks again.
	expired bool
}

type waiter struct {
	answer        *answer
	gang          string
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
	news     newsLog
	resumeAt time.Time
}

func newWaitlist(pods podCache) *waitlist {
	return &waitlist{pods: pods, waiters: map[string]*waiter{}, news: newNewsLog()}
}

// hear notes that waiting work may fit now.
func (w *waitlist) hear(news *pb.WatchResponse, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.news.add(news, now)
}

// mark is taken before a call, so that news which overtakes the answer still counts.
func (w *waitlist) mark() uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.news.latest
}

// refuse records a call's unplaced pods. Only real refusals lengthen the pause before retries.
func (w *waitlist) refuse(unplaced []*pb.Unplaced, nominations map[string]string, mark uint64, asked, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	refusal := &answer{at: now, news: mark, searchNews: mark}
	searches := map[string]*answer{}
	for _, pod := range unplaced {
		entry, shared := w.entry(pod.Pod), refusal
		if gang := pod.GetGang(); pod.Code == codeSearching {
			if searches[gang] == nil {
				searches[gang] = &answer{at: now, news: mark, searchNews: mark, searching: true}
			}
			shared, w.news.deferred[gang] = searches[gang], true
		}
		// A search does not see the room that is freed while it runs.
		if entry.answer != nil && entry.answer.searching {
			shared.searchNews = min(shared.searchNews, entry.answer.searchNews)
		}
		shared.pods++
		entry.answer, entry.gang = shared, pod.GetGang()
		// The last search's refusal stays on a pod until the next search has a result.
		if !shared.searching || !entry.wasSearched() {
			entry.code, entry.message, entry.nominated = pod.Code, pod.Message, nominations[pod.Pod]
		}
	}
	if refusal.pods == 0 {
		return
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
	w.waiters[id] = &waiter{answer: &answer{news: w.news.latest}}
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

// isRefused is true too while the service searches, since the pod then has no seat either.
func (w *waitlist) isRefused(id string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.waiters[id] != nil && w.waiters[id].code != ""
}

// nominationOf is false for a pod that has no verdict, and whose nomination therefore stays as it is.
func (w *waitlist) nominationOf(id string) (string, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if entry := w.waiters[id]; entry != nil && entry.code != "" && !entry.answer.searching {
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
		wakes := !woken[answer] && w.shouldAskAgain(entry, now)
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

// shouldAskAgain says whether a pod's answer may be out of date, and its retry is due.
func (w *waitlist) shouldAskAgain(entry *waiter, now time.Time) bool {
	answer, isPaused := entry.answer, now.Before(w.resumeAt)
	isNamed := w.news.names(entry.gang, answer.news)
	switch age := now.Sub(answer.at); {
	case answer.searching:
		// A reservation may be waiting, so the end of a search is not subject to the pause.
		return answer.expired || isNamed || age > answerLifetime ||
			(w.news.general > answer.news && age >= searchPollInterval && !isPaused)
	case entry.wasSearched():
		return !isPaused && (answer.expired || isNamed || w.news.general > answer.searchNews)
	default:
		return !isPaused && (answer.expired || w.news.latest > answer.news)
	}
}

// wasSearched is false if the pod has no refusal, or one that the service gives without a search.
func (entry *waiter) wasSearched() bool {
	return !slices.Contains([]string{"", codeSearching, "incomplete", "unsupported"}, entry.code)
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
	// A short search is not worth a status patch for each member.
	if entry.code == codeSearching && now.Sub(entry.answer.at) <= entry.waitTime() {
		return false
	}
	return entry.message != entry.reportedMessage && now.After(entry.activateAt) &&
		(entry.code != entry.reportedCode || now.Sub(entry.reportedAt) > entry.waitTime())
}

// prune forgets the pods that no longer wait.
func (w *waitlist) prune(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	gangs := map[string]bool{}
	for id, entry := range w.waiters {
		if w.pods.unbound(id) == nil {
			delete(w.waiters, id)
		} else {
			gangs[entry.gang] = true
		}
	}
	w.news.prune(gangs, now)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
