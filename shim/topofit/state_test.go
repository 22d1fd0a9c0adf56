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

// cacheOf holds waiting pods in the namespace "n", each with its name as its UID, and last refused with "no".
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

func adopt(b *book, id string, seats ...*pb.Seat) {
	b.adopt(&pb.Reservation{Id: id, Gang: ptr.To("n/g"), Seats: seats}, plan{deadline: start.Add(time.Minute)})
}

func mustWait(t *testing.T, b *book, uid types.UID) bool {
	t.Helper()
	patience, _, err := b.assume(b.seatOf(uid), start)
	if err != nil {
		t.Fatal(err)
	}
	return patience > 0
}

func TestNoPodBindsUntilAllAreReadyAndConfirmed(t *testing.T) {
	b := newBook(cacheOf(t, "a", "b"))
	adopt(b, "1", offer("a", "x"), offer("b", "y"))
	if !mustWait(t, b, "a") || mustWait(t, b, "b") {
		t.Fatal("the first must wait in Permit, and the last must not")
	}
	first, last := b.seatOf("a"), b.seatOf("b")
	if step := b.nextInBind(first); step.bind || step.confirm != nil {
		t.Fatal("went on while a sibling was in PreBind")
	}
	step := b.nextInBind(last)
	if len(step.confirm) != 2 || b.nextInBind(first).bind {
		t.Fatal("the last must confirm both before either binds")
	}
	b.confirmed(step.plan, step.confirm)
	if !b.nextInBind(first).bind || !b.nextInBind(last).bind {
		t.Fatal("did not bind once confirmed")
	}
}

func TestANewPlanKeepsThePodsThatStayAndRejectsThoseThatMove(t *testing.T) {
	b := newBook(cacheOf(t, "stays", "moves", "vetoed"))
	adopt(b, "1", offer("stays", "x"), offer("moves", "y"), offer("vetoed", "z"))
	mustWait(t, b, "stays")
	mustWait(t, b, "moves")
	old, oldSeat := b.planNamed("1"), b.seatOf("moves")
	adopt(b, "2", offer("stays", "x"), offer("moves", "z"), offer("vetoed", "y"))
	b.drop(old, "vetoed")
	if todo := b.review(start); len(todo.reject) != 1 || todo.reject["moves"] == "" || len(todo.activate) != 2 {
		t.Fatalf("got %+v", todo)
	}
	mustWait(t, b, "moves")
	if b.unreserve(oldSeat) != nil || mustWait(t, b, "vetoed") {
		t.Fatal("a late Unreserve disturbed the new plan")
	}
}

func TestAPlanIsUnsafeOnceThePodThatWasToGoFirstHasGone(t *testing.T) {
	b := newBook(cacheOf(t, "first", "second"))
	adopt(b, "1", offer("first", "x"))
	adopt(b, "2", offer("second", "x", "n/first"))
	mustWait(t, b, "second")
	if step := b.nextInBind(b.seatOf("second")); step.unsafe != "" || step.confirm != nil {
		t.Fatalf("did not wait: %+v", step)
	}
	b.drop(b.planNamed("1"), "released")
	if b.nextInBind(b.seatOf("second")).unsafe == "" {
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
	// It overtakes the answer.
	w.hear()
	w.refuse(refused, nil, mark, start, answered)
	for _, pod := range refused {
		if message, _ := w.tell(pod.Pod, answered); message != "no" {
			t.Fatalf("%s would ask again", pod.Pod)
		}
	}
	if early, late := w.due(answered.Add(3*time.Second)), w.due(answered.Add(5*time.Second)); len(early) != 0 || len(late) != 1 {
		t.Fatalf("woke %d pods early and %d late", len(early), len(late))
	}
	if _, stands := w.tell("n/a", answered); stands {
		t.Fatal("the old refusal still stands")
	}
}

func TestAPodIsToldAgainIfItsConditionDoesNotShowItsRefusal(t *testing.T) {
	w := newWaitlist(cacheOf(t, "shown", "overwritten"))
	refused := []*pb.Unplaced{{Pod: "n/shown", Message: "no"}, {Pod: "n/overwritten", Message: "too few members"}}
	w.refuse(refused, nil, w.mark(), start, start)
	for _, pod := range refused {
		w.tell(pod.Pod, start)
	}
	early, late := w.due(start.Add(time.Second)), w.due(start.Add(3*time.Second))
	if len(early) != 0 || len(late) != 1 || late[0].Name != "overwritten" {
		t.Fatalf("woke %v early and %v late", early, late)
	}
}
