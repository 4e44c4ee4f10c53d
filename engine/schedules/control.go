package schedules

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/cron"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Call says to which schedule something is to be done, by whom and why.
type Call struct {
	Name, By, Reason string
	// Overlapping exempts the runs that the call starts from the overlap policy.
	Overlapping bool
}

var errNoSchedule = durabletype.ErrNotFound.Withf("no such schedule")

// lockedSchedule is a schedule that a call has locked.
type lockedSchedule struct {
	store.Schedule
	ticks cron.Ticks
	note  store.Intervention
}

// save stores the schedule with a note of the call.
func (s *lockedSchedule) save(t *transition.Txn) {
	s.Interventions = t.Noted(s.Interventions, s.note)
	saveSchedule(t, s.Schedule)
}

// repeated reports whether an earlier try of the call has committed.
func (s *lockedSchedule) repeated() bool {
	return slices.ContainsFunc(s.Interventions, func(noted store.Intervention) bool { return noted.Token == s.note.Token })
}

// saveSchedule stores a schedule that a caller has changed, and has a worker look at it in time.
func saveSchedule(t *transition.Txn, s store.Schedule) {
	if s.Paused {
		s.DueAt = store.Never
	}
	if s.Backfill != nil {
		s.DueAt = earlier(s.DueAt, t.Now)
	}
	t.Batch.ScheduleSaves = append(t.Batch.ScheduleSaves, s)
	t.Notify(store.Notice{Kind: store.DueSoon})
}

// withSchedule locks a schedule and goes on with it.
func (k Keeper) withSchedule(ctx context.Context, call Call, action durabletype.Action, next func(*transition.Txn, *lockedSchedule) (transition.Stage, error)) error {
	name, nameErr := k.storedName(ctx, call.Name)
	note, noteErr := transition.NewNote(action, call.By, call.Reason)
	if err := cmp.Or(nameErr, durabletype.CheckName("the schedule's name", name), noteErr); err != nil {
		return err
	}
	return k.lockAlone(ctx, name, func(t *transition.Txn, found *store.Schedule) (_ transition.Stage, err error) {
		if found == nil {
			return nil, errNoSchedule
		}
		s := &lockedSchedule{Schedule: *found, note: note}
		if s.ticks, err = cron.Parse(s.Cron, s.TimeZone); err != nil {
			return nil, err
		}
		return next(t, s)
	})
}

// lockAlone goes on with the schedule of a name, or with nil if there is none. In one transaction with a tick, either would overwrite the other.
func (k Keeper) lockAlone(ctx context.Context, name string, next func(*transition.Txn, *store.Schedule) (transition.Stage, error)) error {
	return k.WriteAlone(ctx, func(t *transition.Txn) (transition.Stage, error) {
		lock := &store.ScheduleLock{Name: name}
		t.Batch.ScheduleLocks = append(t.Batch.ScheduleLocks, lock)
		return func(t *transition.Txn) (transition.Stage, error) {
			if len(lock.Schedules) == 0 {
				return next(t, nil)
			}
			return next(t, &lock.Schedules[0])
		}, nil
	})
}

// Pause keeps a schedule's ticks from starting runs, and ends its backfill.
func (k Keeper) Pause(ctx context.Context, call Call) error {
	return k.withSchedule(ctx, call, durabletype.ActionPause, func(t *transition.Txn, s *lockedSchedule) (transition.Stage, error) {
		if !s.repeated() && (!s.Paused || s.Backfill != nil) {
			s.Paused, s.Backfill = true, nil
			s.save(t)
		}
		return nil, nil
	})
}

// Resume has a paused schedule go on from its next tick.
func (k Keeper) Resume(ctx context.Context, call Call) error {
	return k.withSchedule(ctx, call, durabletype.ActionResume, func(t *transition.Txn, s *lockedSchedule) (transition.Stage, error) {
		if s.repeated() || !s.Paused {
			return nil, nil
		}
		if !s.Next.After(t.Now) {
			s.Next = cmp.Or(s.ticks.From(t.Now, s.Next), store.Never)
		}
		s.Paused, s.DueAt = false, s.Next
		s.save(t)
		return nil, nil
	})
}

// Trigger starts a run of a schedule now, or finds the one that has the uid.
func (k Keeper) Trigger(ctx context.Context, call Call, uid string) (store.Started, error) {
	if err := durabletype.CheckOptionalName("uid", uid); err != nil {
		return store.Started{}, err
	}
	id, suffix := store.NewID(), rand.Text()[:20] // As long as a tick's time, for which the name leaves room.
	var started store.Started
	err := k.withSchedule(ctx, call, durabletype.ActionTrigger, func(t *transition.Txn, s *lockedSchedule) (transition.Stage, error) {
		run := runAt(&s.Schedule, t.Now, call.By)
		run.TriggeredBy = s.Name
		run.ID, run.UID = id, cmp.Or(uid, s.Name+"@"+suffix)
		existing, previousOpen := &store.Lookup{Ref: store.Ref{UID: run.UID}}, askPrevious(t, &s.Schedule)
		t.Batch.Lookups = append(t.Batch.Lookups, existing)
		return func(t *transition.Txn) (transition.Stage, error) {
			open := previousOpen()
			switch found := existing.Run; {
			case found != nil && found.Workflow != s.Workflow:
				return nil, durabletype.ErrUIDTaken.Withf("the uid %q belongs to a run of %s", run.UID, found.Workflow)
			case found != nil && found.TriggeredBy != s.Name:
				return nil, durabletype.ErrUIDTaken.Withf("the uid %q belongs to a run that no trigger of this schedule started", run.UID)
			case found != nil:
				started = store.Started{ID: found.ID, UID: found.UID, Workflow: found.Workflow, Existed: found.ID != id}
				return nil, nil
			case open && !call.Overlapping && s.Overlap != durabletype.OverlapAllow:
				return nil, durabletype.ErrConflict.Withf("the schedule's run %q is still open; wait for it, or ask for an overlapping run", s.LastUID)
			}
			if run.LastResult = s.LastResult; !call.Overlapping {
				run.Schedule = s.Name
			}
			t.Insert(run)
			return func(t *transition.Txn) (transition.Stage, error) {
				if !run.Created {
					return nil, transition.ErrBusy // A start took the uid in between.
				}
				if started = (store.Started{ID: id, UID: run.UID, Workflow: run.Workflow}); !call.Overlapping {
					s.SetLast(&run.Row)
				}
				s.save(t)
				return nil, nil
			}, nil
		}, nil
	})
	if err != nil {
		return store.Started{}, err
	}
	return started, nil
}
