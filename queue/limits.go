package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// rateBuckets bounds the entries in a queue's list of recent admissions.
const rateBuckets = 50

// lockedQueue is a queue with limits, as read under its lock.
type lockedQueue struct {
	store.QueueLock
	// hasRoom is set if only the per-key limit could keep a run out.
	hasRoom bool
}

// choose picks the candidates that the limits allow, and says when it is worth looking again.
func (q *lockedQueue) choose(now time.Time) (chosen []store.ID, again time.Duration) {
	limits, room, starts := q.Limits, q.Room, q.Room
	if limits.Concurrency > 0 {
		running := 0
		for _, count := range q.Running {
			running += count
		}
		room = min(room, limits.Concurrency-running)
	}
	if limits.Rate > 0 {
		q.Recent = slices.DeleteFunc(q.Recent, func(a store.Admission) bool { return !a.At.Add(limits.Period).After(now) })
		starts = limits.Rate
		for _, admission := range q.Recent {
			starts -= admission.Runs
		}
	}
	slices.SortFunc(q.Candidates, func(a, b store.Candidate) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.Since.Compare(b.Since), slices.Compare(a.ID[:], b.ID[:]))
	})
	again, q.hasRoom = engine.AtNextPoll, room > 0 && starts > 0
	for _, c := range q.Candidates {
		switch {
		case len(chosen) >= room:
		case limits.PerKey > 0 && c.Key != "" && q.Running[c.Key] >= limits.PerKey:
		case !c.Begun && starts <= 0:
			if len(q.Recent) > 0 {
				again = q.Recent[0].At.Add(limits.Period).Sub(now)
			}
		default:
			if q.Running[c.Key]++; !c.Begun {
				starts--
			}
			chosen = append(chosen, c.ID)
		}
	}
	if len(chosen) > 0 {
		again = 0
	}
	return chosen, again
}

// noteStart adds a start to the latest bucket. Dating the whole bucket by it errs on the slow side.
func (q *lockedQueue) noteStart(now time.Time) {
	width := q.Limits.Period / rateBuckets
	if n := len(q.Recent); n > 0 && q.Recent[n-1].At.Truncate(width).Equal(now.Truncate(width)) {
		q.Recent[n-1] = store.Admission{At: now, Runs: q.Recent[n-1].Runs + 1}
	} else {
		q.Recent = append(q.Recent, store.Admission{At: now, Runs: 1})
	}
}
