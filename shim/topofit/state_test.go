package topofit

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	pb "topofit.io/shim/internal/topofitv1"
)

var start = time.Unix(1e9, 0)

// cacheOf has waiting pods in the namespace "n", each with its name as its UID, and last refused with "no".
func cacheOf(t *testing.T, names ...string) podCache {
	store := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	for _, name := range names {
		meta := metav1.ObjectMeta{Namespace: "n", Name: name, UID: types.UID(name)}
		status := v1.PodStatus{Conditions: []v1.PodCondition{{Type: v1.PodScheduled, Message: "no"}}}
		if err := store.Add(&v1.Pod{ObjectMeta: meta, Status: status}); err != nil {
			t.Fatal(err)
		}
	}
	return podCache{corelisters.NewPodLister(store)}
}

func offer(name, node string, after ...string) *pb.Seat {
	return &pb.Seat{Pod: "n/" + name, Uid: name, Node: node, BindAfter: after}
}

func adopt(store *planStore, id string, seats ...*pb.Seat) {
	store.adopt(&pb.Reservation{Id: id, Gang: ptr.To("n/g"), Seats: seats}, plan{deadline: start.Add(time.Minute)})
}

func mustWait(t *testing.T, store *planStore, uid types.UID) bool {
	t.Helper()
	waitTime, _, err := store.assume(store.seatOf(uid), start)
	if err != nil {
		t.Fatal(err)
	}
	return waitTime > 0
}

func TestNoPodBindsUntilAllAreReadyAndConfirmed(t *testing.T) {
	store := newPlanStore(cacheOf(t, "a", "b"))
	adopt(store, "1", offer("a", "x"), offer("b", "y"))
	if !mustWait(t, store, "a") || mustWait(t, store, "b") {
		t.Fatal("the first must wait in Permit, and the last must not")
	}
	first, last := store.seatOf("a"), store.seatOf("b")
	if step := store.nextInBind(first); step.bind || step.confirm != nil {
		t.Fatal("went on while a sibling was in PreBind")
	}
	step := store.nextInBind(last)
	if len(step.confirm) != 2 || store.nextInBind(first).bind {
		t.Fatal("the last must confirm both before either binds")
	}
	store.setConfirmed(step.plan, step.confirm)
	if !store.nextInBind(first).bind || !store.nextInBind(last).bind {
		t.Fatal("did not bind once confirmed")
	}
}

func TestANewPlanKeepsThePodsThatStayAndRejectsThoseThatMove(t *testing.T) {
	store := newPlanStore(cacheOf(t, "stays", "moves", "vetoed"))
	adopt(store, "1", offer("stays", "x"), offer("moves", "y"), offer("vetoed", "z"))
	mustWait(t, store, "stays")
	mustWait(t, store, "moves")
	old, oldSeat := store.planNamed("1"), store.seatOf("moves")
	adopt(store, "2", offer("stays", "x"), offer("moves", "z"), offer("vetoed", "y"))
	store.drop(old, "vetoed")
	if todo := store.nextActions(start); len(todo.reject) != 1 || todo.reject["moves"] == "" || len(todo.activate) != 2 {
		t.Fatalf("got %+v", todo)
	}
	mustWait(t, store, "moves")
	if store.unreserve(oldSeat) != nil || mustWait(t, store, "vetoed") {
		t.Fatal("a late Unreserve disturbed the new plan")
	}
}

func TestAPlanIsUnsafeOnceThePodThatWasToGoFirstHasGone(t *testing.T) {
	store := newPlanStore(cacheOf(t, "first", "second"))
	adopt(store, "1", offer("first", "x"))
	adopt(store, "2", offer("second", "x", "n/first"))
	mustWait(t, store, "second")
	if step := store.nextInBind(store.seatOf("second")); step.unsafe != "" || step.confirm != nil {
		t.Fatalf("did not wait: %+v", step)
	}
	store.drop(store.planNamed("1"), "released")
	if store.nextInBind(store.seatOf("second")).unsafe == "" {
		t.Fatal("still counts on it")
	}
}

func TestNewsWakesOneMemberOfARefusedGangAfterAPause(t *testing.T) {
	w := newWaitlist(cacheOf(t, "a", "b", "c"))
	var refused []*pb.Unplaced
	for _, id := range []string{"n/a", "n/b", "n/c"} {
		refused = append(refused, &pb.Unplaced{Pod: id, Code: "gave-up", Message: "no"})
	}
	mark, answered := w.mark(), start.Add(time.Second)
	// The news overtakes the answer.
	w.hear(&pb.WatchResponse{Nodes: []string{"x"}}, start)
	w.refuse(refused, nil, mark, start, answered)
	for _, pod := range refused {
		if message, _ := w.report(pod.Pod, answered); message != "no" {
			t.Fatalf("%s would ask again", pod.Pod)
		}
	}
	if early, late := w.due(answered.Add(3*time.Second)), w.due(answered.Add(5*time.Second)); len(early) != 0 || len(late) != 1 {
		t.Fatalf("woke %d pods early and %d late", len(early), len(late))
	}
	if _, stands := w.report("n/a", answered); stands {
		t.Fatal("the old refusal still stands")
	}
}

func TestAPodIsToldAgainIfItsConditionDoesNotShowItsRefusal(t *testing.T) {
	w := newWaitlist(cacheOf(t, "shown", "overwritten"))
	refused := []*pb.Unplaced{{Pod: "n/shown", Message: "no"}, {Pod: "n/overwritten", Message: "too few members"}}
	w.refuse(refused, nil, w.mark(), start, start)
	for _, pod := range refused {
		w.report(pod.Pod, start)
	}
	early, late := w.due(start.Add(time.Second)), w.due(start.Add(3*time.Second))
	if len(early) != 0 || len(late) != 1 || late[0].Name != "overwritten" {
		t.Fatalf("woke %v early and %v late", early, late)
	}
}
