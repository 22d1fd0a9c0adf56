package topofit

import (
	"slices"
	"testing"
	"time"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/ptr"

	pb "topofit.io/shim/internal/topofitv1"
)

var nodeNews = &pb.WatchResponse{Nodes: []string{"x"}}

func groupNews(gang string) *pb.WatchResponse {
	return &pb.WatchResponse{Groups: []string{"n/" + gang}}
}

// unplaced puts each pod in the gang that its first letter names. The message is the one that cacheOf's pods show.
func unplaced(code string, names ...string) (pods []*pb.Unplaced) {
	for _, name := range names {
		pods = append(pods, &pb.Unplaced{Pod: "n/" + name, Gang: ptr.To("n/" + name[:1]), Code: code, Message: "no"})
	}
	return pods
}

// answerAt records a call that was answered at once, and gives each of its pods a scheduling cycle.
func answerAt(w *waitlist, now time.Time, pods []*pb.Unplaced) {
	w.refuse(pods, nil, w.mark(), now, now)
	for _, pod := range pods {
		w.report(pod.Pod, now)
	}
}

func expectWoken(t *testing.T, w *waitlist, after time.Duration, gangs ...string) {
	t.Helper()
	var woken []string
	for _, pod := range w.due(start.Add(after)) {
		woken = append(woken, pod.Name[:1])
	}
	if slices.Sort(woken); !slices.Equal(woken, gangs) {
		t.Fatalf("after %s, woke members of %v and not of %v", after, woken, gangs)
	}
}

func TestTheEndOfASearchWakesOneMemberDespiteThePause(t *testing.T) {
	w := newWaitlist(cacheOf(t, "a0", "a1", "b0"))
	w.refuse(unplaced("gave-up", "b0"), nil, w.mark(), start.Add(-time.Minute), start)
	w.report("n/b0", start)
	answerAt(w, start, unplaced(codeSearching, "a0", "a1"))
	expectWoken(t, w, 0)
	w.hear(groupNews("a"), start)
	expectWoken(t, w, 0, "a")
	if _, stands := w.report("n/a1", start); stands {
		t.Fatal("the member would not ask again")
	}
}

func TestTheEndOfASearchMayOvertakeItsAnswer(t *testing.T) {
	w := newWaitlist(cacheOf(t, "a0"))
	mark := w.mark()
	w.hear(groupNews("a"), start)
	w.prune(start)
	w.refuse(unplaced(codeSearching, "a0"), nil, mark, start, start)
	expectWoken(t, w, 0, "a")
}

func TestASearchDoesNotDelayTheRetriesOfOthers(t *testing.T) {
	w := newWaitlist(cacheOf(t, "a0", "b0"))
	answerAt(w, start.Add(-time.Second), unplaced("incomplete", "b0"))
	w.refuse(unplaced(codeSearching, "a0"), nil, w.mark(), start.Add(-time.Second), start)
	w.hear(groupNews("b"), start)
	expectWoken(t, w, 0, "b")
}

func TestTheEndOfOneSearchStartsNoOther(t *testing.T) {
	w := newWaitlist(cacheOf(t, "a0", "b0"))
	answerAt(w, start, unplaced("gave-up", "b0"))
	answerAt(w, start, unplaced(codeSearching, "a0"))
	w.hear(groupNews("a"), start)
	expectWoken(t, w, time.Second, "a")
	answerAt(w, start.Add(time.Second), unplaced("gave-up", "a0"))
	expectWoken(t, w, time.Minute)
}

func TestRoomFreedDuringASearchLeadsToAnother(t *testing.T) {
	w := newWaitlist(cacheOf(t, "a0"))
	answerAt(w, start, unplaced(codeSearching, "a0"))
	w.hear(nodeNews, start)
	expectWoken(t, w, 0)
	expectWoken(t, w, searchPollInterval, "a")
	answerAt(w, start.Add(time.Second), unplaced(codeSearching, "a0"))
	answerAt(w, start.Add(2*time.Second), unplaced("gave-up", "a0"))
	expectWoken(t, w, 3*time.Second, "a")
}

func TestASearchIsAskedAboutWithoutNews(t *testing.T) {
	w := newWaitlist(cacheOf(t, "a0"))
	answerAt(w, start, unplaced(codeSearching, "a0"))
	expectWoken(t, w, answerLifetime)
	expectWoken(t, w, answerLifetime+time.Second, "a")
}

func TestASearchKeepsOnlyAnEarlierSearchsReason(t *testing.T) {
	for code, want := range map[string]string{"gave-up": "no", "incomplete": "searching"} {
		w := newWaitlist(cacheOf(t, "a0"))
		answerAt(w, start, unplaced(code, "a0"))
		pods := unplaced(codeSearching, "a0")
		pods[0].Message = "searching"
		w.refuse(pods, nil, w.mark(), start, start)
		expectWoken(t, w, time.Second)
		if message, _ := w.report("n/a0", start); message != want {
			t.Errorf("after %s, the pod is told %q", code, message)
		}
	}
}

func TestASearchLeavesTheNominationAndSuspectsNoPartialGang(t *testing.T) {
	pods := cacheOf(t, "a0")
	p := &Plugin{pods: pods, plans: newPlanStore(pods), waitlist: newWaitlist(pods)}
	p.waitlist.refuse(unplaced("preempting", "a0"), map[string]string{"n/a0": "x"}, 0, start, start)
	err := p.record(plan{}, func() (*pb.PlaceResponse, error) {
		gangs := []*pb.GangSummary{{Gang: "n/a", Running: 1, Unplaced: 1}}
		return &pb.PlaceResponse{Unplaced: unplaced(codeSearching, "a0"), Gangs: gangs}, nil
	})
	if err != nil || len(p.partialGangs.all()) > 0 {
		t.Fatalf("got %v and %v", err, p.partialGangs.all())
	}
	state, pod := framework.NewCycleState(), pods.named("n/a0")
	pod.Labels = map[string]string{"scheduling.x-k8s.io/pod-group": "a"}
	_, refusal := p.PreFilter(t.Context(), state, pod, nil)
	statuses := framework.NewNodeToStatus(nil, refusal.WithPlugin(Name))
	// Any other code would let the default preemption run, and any result would change the nomination.
	result, status := p.PostFilter(t.Context(), state, pod, statuses)
	if result != nil || status.Code() != fwk.UnschedulableAndUnresolvable {
		t.Fatalf("got %+v and %v", result, status)
	}
}
