package topofit

import (
	"maps"
	"slices"
	"time"

	pb "topofit.io/shim/internal/topofitv1"
)

// A gang's name in the news is remembered for longer than any call may take.
const mentionLifetime = 2 * time.Minute

// newsLog numbers the service's Watch messages, so that an answer can be compared with what came after its call began.
type newsLog struct {
	latest uint64
	// general is the latest message after which any waiting work may fit.
	general  uint64
	mentions map[string]mention
	// deferred has the waiting gangs for which the service has searched in the background.
	deferred map[string]bool
}

// mention is the latest message that named a group.
type mention struct {
	number uint64
	at     time.Time
}

func newNewsLog() newsLog {
	return newsLog{mentions: map[string]mention{}, deferred: map[string]bool{}}
}

// add does not count a deferred gang's name as general news. If it did, each search that ended would start the searches
// of all other refused gangs again, for ever.
func (log *newsLog) add(news *pb.WatchResponse, now time.Time) {
	log.latest++
	for _, group := range news.Groups {
		log.mentions[group] = mention{log.latest, now}
	}
	namesOthers := slices.ContainsFunc(news.Groups, func(group string) bool { return !log.deferred[group] })
	if namesOthers || news.Everything || len(news.Nodes)+len(news.LostReservations) > 0 {
		log.general = log.latest
	}
}

func (log *newsLog) names(gang string, after uint64) bool {
	return log.mentions[gang].number > after
}

func (log *newsLog) prune(waiting map[string]bool, now time.Time) {
	maps.DeleteFunc(log.deferred, func(gang string, _ bool) bool { return !waiting[gang] })
	maps.DeleteFunc(log.mentions, func(_ string, m mention) bool { return now.Sub(m.at) > mentionLifetime })
}
