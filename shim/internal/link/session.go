package link

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "topofit.io/shim/internal/topofitv1"
)

// Session makes calls on one stream. A call that gets no answer in time ends it, so that the next fails at once.
type Session struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	client  pb.PlacementServiceClient
	timeout time.Duration

	sending sync.Mutex
	stream  pb.PlacementService_SessionClient
	lastTag uint32
	// By tag, a channel for the answer.
	waiting sync.Map
}

func newSession(ctx context.Context, cancel context.CancelCauseFunc, client pb.PlacementServiceClient, timeout time.Duration) *Session {
	return &Session{ctx: ctx, cancel: cancel, client: client, timeout: timeout}
}

// Place fills in the request's id, as Confirm, Release and Veto do.
func (s *Session) Place(request *pb.PlaceRequest) (*pb.PlaceResponse, error) {
	request.RequestId = rand.Text()
	answer, err := s.call(&pb.SessionRequest{Call: &pb.SessionRequest_Place{Place: request}})
	return answer.GetPlace(), err
}

func (s *Session) Confirm(request *pb.ConfirmRequest) (*pb.ConfirmResponse, error) {
	request.RequestId = rand.Text()
	answer, err := s.call(&pb.SessionRequest{Call: &pb.SessionRequest_Confirm{Confirm: request}})
	return answer.GetConfirm(), err
}

func (s *Session) Release(request *pb.ReleaseRequest) error {
	request.RequestId = rand.Text()
	_, err := s.call(&pb.SessionRequest{Call: &pb.SessionRequest_Release{Release: request}})
	return err
}

func (s *Session) Veto(request *pb.VetoRequest) (*pb.PlaceResponse, error) {
	request.RequestId = rand.Text()
	answer, err := s.call(&pb.SessionRequest{Call: &pb.SessionRequest_Veto{Veto: request}})
	return answer.GetVeto().GetPlan(), err
}

func (s *Session) CheckGang(request *pb.CheckGangRequest) (*pb.CheckGangResponse, error) {
	defer s.limit().Stop()
	return s.client.CheckGang(s.ctx, request)
}

// ping notices a silent service between calls, so that it is seldom a pod's turn that waits to find out.
func (s *Session) ping() {
	_, _ = s.call(&pb.SessionRequest{})
}

// open starts both streams, and returns the watch with its first message.
func (s *Session) open() (pb.PlacementService_WatchClient, *pb.WatchResponse, error) {
	defer s.limit().Stop()
	watch, err := s.client.Watch(s.ctx, &pb.WatchRequest{})
	if err != nil {
		return nil, nil, err
	}
	if s.stream, err = s.client.Session(s.ctx); err != nil {
		return nil, nil, err
	}
	go s.receive()
	first, err := watch.Recv()
	return watch, first, err
}

func (s *Session) receive() {
	for {
		answer, err := s.stream.Recv()
		if err != nil {
			s.cancel(err)
			return
		}
		if caller, ok := s.waiting.LoadAndDelete(answer.Tag); ok {
			caller.(chan *pb.SessionResponse) <- answer
		}
	}
}

func (s *Session) call(request *pb.SessionRequest) (*pb.SessionResponse, error) {
	defer s.limit().Stop()
	answered := make(chan *pb.SessionResponse, 1)
	s.sending.Lock()
	s.lastTag++
	request.Tag, request.TimeoutMs = s.lastTag, uint32(s.timeout.Milliseconds())
	s.waiting.Store(request.Tag, answered)
	err := s.stream.Send(request)
	s.sending.Unlock()
	if err != nil {
		s.cancel(err)
	}

	select {
	case answer := <-answered:
		if failure := answer.GetError(); failure != nil {
			return nil, status.Error(codes.Code(failure.Code), failure.Message)
		}
		return answer, nil
	case <-s.ctx.Done():
		return nil, status.Errorf(codes.Unavailable, "the topofit service cannot be reached: %v", context.Cause(s.ctx))
	}
}

func (s *Session) limit() *time.Timer {
	return time.AfterFunc(s.timeout, func() { s.cancel(fmt.Errorf("no answer within %s", s.timeout)) })
}

// fail ends the session and returns the first cause, of which later errors are only echoes.
func (s *Session) fail(err error) error {
	s.cancel(err)
	return context.Cause(s.ctx)
}
