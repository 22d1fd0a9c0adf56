// Package link keeps a connection to the leading replica of the placement service.
package link

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	pb "topofit.io/shim/internal/topofitv1"
)

const (
	// Well within a new leader's grace period.
	redialInterval = 200 * time.Millisecond
	pingInterval   = time.Second
)

// Listener is told what the service says of its own accord.
type Listener interface {
	// Connected is called before anyone else may use the session.
	Connected(*Session)
	Heard(*pb.WatchResponse)
}

// Link hands out the current session. While there is none it says so at once, so that no caller waits for a dial.
type Link struct {
	config Config

	mu      sync.Mutex
	session *Session
	down    error
}

// New returns a link that is down until Run has reached a leader.
func New(config Config) *Link {
	return &Link{config: config, down: errors.New("not connected yet")}
}

// Session fails while the service cannot be used.
func (l *Link) Session() (*Session, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session == nil {
		return nil, fmt.Errorf("the topofit service cannot be reached: %w", l.down)
	}
	return l.session, nil
}

// Run connects, and connects again, until the context ends.
func (l *Link) Run(ctx context.Context, listener Listener) {
	attempt, reported := 0, false
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		// Each attempt is a new connection, so that a load balancer in front of the replicas may pick another.
		server := l.config.Servers[attempt%len(l.config.Servers)]
		attempt++
		err := l.follow(ctx, server, listener)
		wasUp := l.set(nil, fmt.Errorf("%s: %s", server, status.Convert(err).Message()))
		if (wasUp || !reported) && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Pods that need the topofit service wait until it answers", "server", server)
		}
		reported = true
	}, redialInterval/time.Duration(len(l.config.Servers)), 0.2, true)
}

func (l *Link) set(session *Session, down error) (wasUp bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	wasUp = l.session != nil
	l.session, l.down = session, down
	return wasUp
}

// follow returns why the server is of no more use.
func (l *Link) follow(ctx context.Context, server string, listener Listener) error {
	creds, err := l.config.credentials(server)
	if err != nil {
		return err
	}
	conn, err := grpc.NewClient(server, grpc.WithTransportCredentials(creds), grpc.WithDisableServiceConfig(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	session := newSession(ctx, cancel, pb.NewPlacementServiceClient(conn), l.config.CallTimeout)
	watch, news, err := session.open()
	if err != nil {
		return session.fail(err)
	}
	epoch := news.GetStanding().GetEpoch()
	if epoch == "" {
		return errors.New("it is a standby, or its caches are not in step")
	}
	listener.Connected(session)
	l.set(session, nil)
	listener.Heard(news)
	klog.FromContext(ctx).Info("Connected to the topofit service", "server", server, "epoch", epoch)
	go wait.UntilWithContext(ctx, func(context.Context) { session.ping() }, pingInterval)

	for {
		if news, err = watch.Recv(); err != nil {
			return session.fail(err)
		}
		if news.Standing != nil && news.Standing.Epoch != epoch {
			return errors.New("it no longer leads, or its caches are not in step")
		}
		listener.Heard(news)
	}
}
