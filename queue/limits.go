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
	// fellShort is set if there was room for a run that the store had not read.
	fellShort bool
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
	slices.SortFunc(q.Candidates, compareCandidates)
	again = engine.AtNextPoll
	for _, c := range slices.CompactFunc(q.Candidates, func(a, b store.Candidate) bool { return a.ID == b.ID && !a.Unread && !b.Unread }) {
		switch {
		case len(chosen) >= room || q.fellShort:
		case limits.PerKey > 0 && c.Key != "" && q.Running[c.Key] >= limits.PerKey:
		case !c.Begun && starts <= 0:
			if len(q.Recent) > 0 {
				again = q.Recent[0].At.Add(limits.Period).Sub(now)
			}
		case c.Unread:
			q.fellShort, again = true, engine.BusyPause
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

// compareCandidates puts the best first, and a run before a mark of unread ones at the same place.
func compareCandidates(a, b store.Candidate) int {
	order := cmp.Or(cmp.Compare(b.Priority, a.Priority), a.Since.Compare(b.Since), slices.Compare(a.ID[:], b.ID[:]))
	switch {
	case order != 0 || a.Unread == b.Unread:
		return order
	case a.Unread:
		return 1
	}
	return -1
}

// leaveOut drops some runs from the candidates. The unread runs of their keys then hold up no other key.
func (q *lockedQueue) leaveOut(runs []store.ID) {
	keys := map[string]bool{}
	q.Candidates = slices.DeleteFunc(q.Candidates, func(c store.Candidate) bool {
		out := !c.Unread && slices.Contains(runs, c.ID)
		if out && c.Key != "" {
			keys[c.Key] = true
		}
		return out
	})
	q.Candidates = slices.DeleteFunc(q.Candidates, func(c store.Candidate) bool { return c.Unread && keys[c.Key] })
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
