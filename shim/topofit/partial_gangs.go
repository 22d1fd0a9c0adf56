package topofit

import (
	"fmt"
	"maps"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	pb "topofit.io/shim/internal/topofitv1"
)

const reasonPartlyBound = "GangPartlyBound"

// partialGang is a gang whose binding may have stopped halfway.
type partialGang struct {
	member     *v1.Pod
	since, due time.Time
	// certain is set if this scheduler saw the binding stop. Otherwise the gang may have started whole and lost members since,
	// which is for its own controller to judge.
	certain bool
	// extended is set once the gang has been given until the deadline of a plan in progress.
	extended bool
}

type partialGangs struct {
	mu     sync.Mutex
	byGang map[string]partialGang
}

// add keeps an earlier due time, so that a gang whose plans keep failing is not partial for ever.
func (s *partialGangs) add(gang string, member *v1.Pod, due time.Time, certain bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byGang == nil {
		s.byGang = map[string]partialGang{}
	}
	entry, isKnown := s.byGang[gang]
	if !isKnown {
		entry = partialGang{member: member, since: time.Now(), due: due}
	} else if certain && !entry.certain {
		entry.since = time.Now()
	}
	entry.certain = entry.certain || certain
	s.byGang[gang] = entry
}

func (s *partialGangs) postpone(gang string, due time.Time, extended bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry, isKnown := s.byGang[gang]; isKnown {
		entry.due, entry.extended = later(entry.due, due), extended
		s.byGang[gang] = entry
	}
}

func (s *partialGangs) postponeAll(due time.Time) {
	for gang := range s.all() {
		s.postpone(gang, due, false)
	}
}

func (s *partialGangs) remove(gang string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byGang, gang)
}

// removeUnchanged removes the entry unless it has changed since it was read.
func (s *partialGangs) removeUnchanged(gang string, checked partialGang) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byGang[gang].certain == checked.certain {
		delete(s.byGang, gang)
	}
}

func (s *partialGangs) all() map[string]partialGang {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.byGang)
}

// checkPartialGangs deletes the gangs that have been partly bound for too long. It deletes nothing without the service's word.
func (p *Plugin) checkPartialGangs(now time.Time) {
	for gang, entry := range p.partialGangs.all() {
		session, err := p.link.Session()
		if err != nil {
			return
		}
		// The service has to have seen the bindings that stopped halfway before it can rule that out.
		if now.Sub(entry.since) < cleanUpInterval {
			continue
		}
		found, err := session.CheckGang(&pb.CheckGangRequest{Pod: jsonOf(entry.member)})
		switch {
		case err != nil:
			klog.FromContext(p.ctx).V(2).Info("Could not check a gang", "gang", gang, "err", err)
		case found.Undecided:
			p.partialGangs.postpone(gang, now.Add(p.args.GangTimeout.Duration), false)
		case len(found.Stranded) == 0 || !(entry.certain || found.Interrupted):
			p.partialGangs.removeUnchanged(gang, entry)
		case !now.After(entry.due):
		case !entry.extended && p.plans.deadlineOf(gang).After(now):
			// The rest may be binding at this moment. Only one plan is waited for, since a gang's plans may keep failing.
			p.partialGangs.postpone(gang, p.plans.deadlineOf(gang), true)
		case p.deleteStranded(gang, found.Stranded):
			// A plan in progress may yet bind the rest, which would then be stranded in turn.
			p.partialGangs.remove(gang)
			p.partialGangs.add(gang, entry.member, now.Add(p.args.GangTimeout.Duration), true)
		}
	}
}

// deleteStranded deletes the members that a controller will make again, and reports the others. It is false if it must be repeated.
func (p *Plugin) deleteStranded(gang string, members []*pb.PodReference) bool {
	logger, done := klog.FromContext(p.ctx), true
	for _, member := range members {
		pod := p.pods.live(member.Pod, types.UID(member.Uid))
		if pod == nil {
			continue
		}
		note := fmt.Sprintf("Gang %s was bound only in part and could not be completed in time", gang)
		if metav1.GetControllerOf(pod) == nil {
			p.handle.EventRecorder().Eventf(pod, nil, v1.EventTypeWarning, reasonPartlyBound, "Scheduling",
				"%s; this pod is left running because no controller would replace it", note)
		} else if err := p.evict(pod, reasonPartlyBound, reasonPartlyBound, note); err != nil {
			logger.Error(err, "Could not delete a member of a partly bound gang", "pod", klog.KObj(pod))
			done = false
		}
	}
	return done
}
