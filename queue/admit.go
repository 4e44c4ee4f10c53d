package queue

import (
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

const (
	maxAdmitted = 256
	// maxFurther bounds the candidates that one pass has the store go through beyond its needs.
	maxFurther = 4096
)

// admitter claims the runs of a limited queue. They have no jobs: counting and claiming under the
// queue's lock, in one transaction, is what makes the limits exact.
type admitter struct {
	worker *engine.Worker
	queue  string
	routes []string
	slots  *slots
	// further grows while passes fall short, as they do when many runs of one key have just come or gone.
	further int
	// skipped holds the runs that the last pass could not lock. The next pass leaves them out.
	skipped []store.ID
}

// pollAdmissions is the one poll of all a worker's admitters. It wakes those whose queues have runs waiting.
func pollAdmissions(e *engine.Engine) engine.Task {
	return func(ctx context.Context) (time.Duration, error) {
		if len(e.LastFleet().Limited) == 0 {
			return engine.AtNextPoll, nil
		}
		queues, err := e.Store.QueuesToAdmit(ctx)
		for _, queue := range queues {
			e.Notices.Publish(store.AdmitNotice(queue), nil)
		}
		return engine.AtNextPoll, err
	}
}

func (a *admitter) admit(ctx context.Context) (again time.Duration, err error) {
	w := a.worker
	if !w.Engine().LastFleet().Limits(a.queue) {
		return engine.AtNextPoll, nil
	}
	var free []engine.Slot
	// A run that parks sends its notice a moment before its slot is free.
	for patience := jobPatience; len(free) < maxAdmitted; patience = 0 {
		s := a.slots.acquire(ctx, patience)
		if s == nil {
			break
		}
		defer s.Drop()
		free = append(free, s)
	}
	if len(free) == 0 {
		return engine.AtNextPoll, nil // Giving up a slot sends a notice.
	}
	var locked lockedQueue
	var busy []store.ID
	var outcome passOutcome
	err = w.Engine().Do(ctx, 0, func(t *transition.Txn) (transition.Stage, error) {
		outcome = passOutcome{}
		locked = lockedQueue{QueueLock: store.QueueLock{Queue: a.queue, Routes: a.routes, Room: len(free) + len(a.skipped), Further: a.further}}
		t.Batch.QueueLocks = append(t.Batch.QueueLocks, &locked.QueueLock)
		t.ReadFleet()
		return func(t *transition.Txn) (transition.Stage, error) {
			if !t.Fleet.Limits(a.queue) {
				again = engine.AtNextPoll
				return nil, nil // They were lifted, and jobs need the slots.
			}
			if !locked.Locked {
				return nil, transition.ErrBusy
			}
			var chosen []store.ID
			locked.leaveOut(a.skipped)
			locked.Room = len(free)
			chosen, again = locked.choose(t.Now)
			return a.claimChosen(&locked, chosen, free, &busy, &outcome)(t)
		}, nil
	})
	if a.further = min(2*a.further+maxAdmitted, maxFurther); !locked.fellShort {
		a.further = 0
	}
	if outcome.noRoom && !outcome.moved {
		again = engine.AtNextPoll // A run that gives up its room gives up a slot too, which sends a notice.
	}
	switch {
	case len(busy) > 0 && len(a.skipped) < maxAdmitted:
		a.skipped, again = append(a.skipped, busy...), 0
	case len(a.skipped) > 0:
		a.skipped, again = nil, engine.BusyPause
	}
	return again, err
}

// passOutcome says whether any chosen run was too large for the worker just now, and whether any other left its place.
type passOutcome struct{ noRoom, moved bool }

func (a *admitter) claimChosen(locked *lockedQueue, chosen []store.ID, free []engine.Slot, busy *[]store.ID, outcome *passOutcome) transition.Stage {
	started := 0
	return transition.WithEach(chosen, busy, transition.Change{Apply: func(t *transition.Txn, r *transition.Run) {
		if !r.NeedsAdmission || r.Was != durabletype.Queued {
			return
		}
		begun := r.Begun()
		route := r.Route
		claimed := a.worker.Claim(t, r, free[0])
		if r.Route == route {
			outcome.noRoom = true
		} else {
			outcome.moved = true
		}
		if !claimed {
			return
		}
		if free = free[1:]; !begun && locked.Limits.Rate > 0 {
			if started++; started == 1 {
				t.Batch.QueueSaves = append(t.Batch.QueueSaves, &locked.QueueLock)
			}
			locked.noteStart(t.Now)
		}
	}})
}
