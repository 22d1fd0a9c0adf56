package topofit

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/ptr"

	"topofit.io/shim/internal/link"
	pb "topofit.io/shim/internal/topofitv1"
)

const (
	gangTimeout = time.Minute
	// patience is spent only by a test that fails.
	patience = 30 * time.Second
)

// rig has the plugin between a scripted service and a scripted API server, both on loopback. The test is the scheduler.
type rig struct {
	framework.Handle
	pb.UnimplementedPlacementServiceServer
	t      *testing.T
	plugin *Plugin
	store  cache.Indexer
	client kubernetes.Interface
	// calls has what the service is asked, and answers what it is to say.
	calls   chan *pb.SessionRequest
	answers chan *pb.SessionResponse
	news    chan *pb.WatchResponse

	mu      sync.Mutex
	verdict *pb.CheckGangResponse
	// failures has, by pod, the statuses of its next bindings.
	failures map[string][]int
	bindings map[string]v1.Binding
	deleted  []string
}

// newRig has waiting members of the gang "n/g", each with its name as its UID.
func newRig(t *testing.T, members ...string) *rig {
	r := &rig{
		t: t, store: cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil),
		calls: make(chan *pb.SessionRequest), answers: make(chan *pb.SessionResponse), news: make(chan *pb.WatchResponse),
		verdict: &pb.CheckGangResponse{}, failures: map[string][]int{}, bindings: map[string]v1.Binding{},
	}
	for _, name := range members {
		r.must(r.store.Add(&v1.Pod{ObjectMeta: metav1.ObjectMeta{
			Namespace: "n", Name: name, UID: types.UID(name), Labels: map[string]string{"scheduling.x-k8s.io/pod-group": "g"},
			OwnerReferences: []metav1.OwnerReference{{Kind: "Job", Controller: ptr.To(true)}},
		}}))
	}
	api := httptest.NewServer(r)
	t.Cleanup(api.Close)
	r.client = kubernetes.NewForConfigOrDie(&rest.Config{Host: api.URL, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"}})

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	server := grpc.NewServer()
	pb.RegisterPlacementServiceServer(server, r)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	pods := podCache{corelisters.NewPodLister(r.store)}
	args := Args{Address: listener.Addr().String(), GangTimeout: metav1.Duration{Duration: gangTimeout}, CallTimeout: metav1.Duration{Duration: patience}}
	r.plugin = &Plugin{
		ctx: t.Context(), args: args, handle: r, pods: pods, link: link.New(args.link()),
		plans: newPlanStore(pods), waitlist: newWaitlist(pods), bindSlots: make(chan struct{}, maxBindsInFlight),
	}
	go r.plugin.link.Run(klog.NewContext(t.Context(), klog.Logger{}), r.plugin)
	r.until("the plugin is connected", func() bool { return r.plugin.standing.Load() != nil })
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	check := func(context.Context) (bool, error) { return holds(), nil }
	if wait.PollUntilContextTimeout(r.t.Context(), time.Millisecond, patience, true, check) != nil {
		r.t.Fatalf("never happened: %s", what)
	}
}

func (r *rig) locked(use func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	use()
}

// The scheduler's side.

func (r *rig) ClientSet() kubernetes.Interface              { return r.client }
func (r *rig) EventRecorder() events.EventRecorder          { return &events.FakeRecorder{} }
func (r *rig) GetWaitingPod(types.UID) framework.WaitingPod { return nil }
func (r *rig) Activate(klog.Logger, map[string]*v1.Pod)     {}

func (r *rig) pod(name string) *v1.Pod { return r.plugin.pods.named("n/" + name) }

func (r *rig) change(name string, edit func(*v1.Pod)) {
	pod := r.pod(name).DeepCopy()
	edit(pod)
	r.must(r.store.Update(pod))
}

// cycle is one pod's way through the scheduler.
type cycle struct {
	pod    *v1.Pod
	state  fwk.CycleState
	node   string
	status *fwk.Status
}

func (r *rig) preFilter(name string) <-chan *cycle {
	done := make(chan *cycle, 1)
	go func() {
		c := &cycle{pod: r.pod(name), state: framework.NewCycleState()}
		result, status := r.plugin.PreFilter(r.t.Context(), c.state, c.pod, nil)
		if c.status = status; result != nil {
			c.node, _ = result.NodeNames.Clone().PopAny()
		}
		done <- c
	}()
	return done
}

// place gives the first seat's pod the cycle in which the service grants this reservation.
func (r *rig) place(id string, seats ...*pb.Seat) *cycle {
	first := r.preFilter(seats[0].Uid)
	r.next()
	r.answers <- placed(granting(id, seats...))
	return receive(r, first)
}

// bind takes the pods through Permit and starts their bindings. It returns their outcomes by name.
func (r *rig) bind(names ...string) map[string]chan *fwk.Status {
	outcomes, ctx := map[string]chan *fwk.Status{}, r.t.Context()
	var cycles []*cycle
	for _, name := range names {
		c := receive(r, r.preFilter(name))
		r.plugin.Permit(ctx, c.state, c.pod, c.node)
		cycles = append(cycles, c)
	}
	for _, c := range cycles {
		outcome := make(chan *fwk.Status, 1)
		outcomes[c.pod.Name] = outcome
		go func() { outcome <- r.plugin.Bind(ctx, c.state, c.pod, c.node) }()
	}
	return outcomes
}

func (r *rig) isSteady(id string) bool {
	return slices.ContainsFunc(r.plugin.plans.steadyPlans(), func(p *plan) bool { return p.id == id })
}

func receive[T any](r *rig, from <-chan T) (value T) {
	r.t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		r.t.Fatalf("no %T came", value)
	}
	return value
}

// The service's side.

func (r *rig) next() *pb.SessionRequest {
	r.t.Helper()
	return receive(r, r.calls)
}

func (r *rig) confirm() *pb.ConfirmRequest {
	r.t.Helper()
	request := r.next().GetConfirm()
	r.answers <- &pb.SessionResponse{Answer: &pb.SessionResponse_Confirm{Confirm: &pb.ConfirmResponse{}}}
	return request
}

func granting(id string, seats ...*pb.Seat) *pb.PlaceResponse {
	return &pb.PlaceResponse{Reservations: []*pb.Reservation{{Id: id, Gang: ptr.To("n/g"), Seats: seats}}}
}

func placed(response *pb.PlaceResponse) *pb.SessionResponse {
	return &pb.SessionResponse{Answer: &pb.SessionResponse_Place{Place: response}}
}

func replanned(response *pb.PlaceResponse) *pb.SessionResponse {
	return &pb.SessionResponse{Answer: &pb.SessionResponse_Veto{Veto: &pb.VetoResponse{Plan: response}}}
}

func failing(code codes.Code) *pb.SessionResponse {
	return &pb.SessionResponse{Answer: &pb.SessionResponse_Error{Error: &pb.CallError{Code: uint32(code), Message: "no"}}}
}

func (r *rig) Session(stream pb.PlacementService_SessionServer) error {
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		answer := &pb.SessionResponse{}
		if request.Call != nil {
			select {
			case r.calls <- request:
				answer = <-r.answers
			case <-stream.Context().Done():
			}
		}
		answer.Tag = request.Tag
		_ = stream.Send(answer)
	}
}

func (r *rig) Watch(_ *pb.WatchRequest, stream pb.PlacementService_WatchServer) error {
	for news := (&pb.WatchResponse{Everything: true, Standing: &pb.Standing{Epoch: "e"}}); stream.Send(news) == nil; {
		select {
		case news = <-r.news:
		case <-stream.Context().Done():
			return nil
		}
	}
	return nil
}

func (r *rig) CheckGang(context.Context, *pb.CheckGangRequest) (verdict *pb.CheckGangResponse, _ error) {
	r.locked(func() { verdict = r.verdict })
	return verdict, nil
}

// The API server's side.

func (r *rig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	name, subresource, _ := strings.Cut(strings.TrimPrefix(request.URL.Path, "/api/v1/namespaces/n/pods/"), "/")
	w.Header().Set("Content-Type", "application/json")
	switch {
	case subresource == "binding" && len(r.failures[name]) > 0:
		code := r.failures[name][0]
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(metav1.Status{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: int32(code),
		})
		r.failures[name] = r.failures[name][1:]
		return
	case subresource == "binding":
		var binding v1.Binding
		_ = json.NewDecoder(request.Body).Decode(&binding)
		r.bindings[name] = binding
	case request.Method == http.MethodDelete:
		r.deleted = append(r.deleted, name)
	}
	_ = json.NewEncoder(w).Encode(v1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
		Spec:       v1.PodSpec{NodeName: r.bindings[name].Target.Name},
	})
}
