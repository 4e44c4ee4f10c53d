package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/carry"
	"github.com/datalayer/datalayer-durable/engine/messages"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// prepare checks a start and encodes its input.
func (e *Engine) prepare(start store.Start) (*store.Insert, error) {
	if start.OwnKey && start.Key != "" && names.Tidy(start.Key) == "" {
		return nil, durabletype.ErrInvalid.Withf("%q is only space, so it can't be a key", start.Key)
	}
	start.Key = names.Tidy(start.Key)
	err := cmp.Or(
		durabletype.CheckOptionalName("uid", start.UID), durabletype.CheckName("the workflow's name", start.Workflow), durabletype.CheckQueue(start.Queue),
		durabletype.CheckOptionalName("the caller", start.By), durabletype.CheckOptionalName("the key", start.Key), durabletype.CheckLabels(start.Labels))
	switch {
	case err != nil:
		return nil, err
	case start.Priority < durabletype.Low || start.Priority > durabletype.Urgent:
		return nil, durabletype.ErrInvalid.Withf("priority %d is none of Low, Normal, High and Urgent", start.Priority)
	case start.Timeout < 0:
		return nil, durabletype.ErrInvalid.Withf("the timeout %s is negative", start.Timeout)
	}
	input, err := e.Coder.Encode(start.Input)
	carried, carriedErr := carry.Seal(e.Coder, start.Carried)
	if err := cmp.Or(err, carriedErr); err != nil {
		return nil, err
	}
	// It is filled in where it stays, since copies of it would make each caller's stack grow.
	run := new(store.Insert)
	run.ID, run.Workflow, run.Queue, run.Priority, run.Key = store.NewID(), start.Workflow, start.Queue, start.Priority, start.Key
	if run.UID, run.AlwaysRuns, run.Carried = start.UID, start.AlwaysRuns, carried; run.UID == "" {
		run.UID = run.ID.String()
	}
	run.StartedBy, run.Labels, run.Input, run.Delay, run.Timeout = start.By, maps.Clone(start.Labels), input, max(start.Delay, 0), start.Timeout
	if run.Rules, err = start.Rules(); err != nil {
		return nil, err
	}
	return run, run.SetChildPolicy(start.OnParentEnd)
}

// start is [Engine.Start] inside the interceptors.
func (e *Engine) start(ctx context.Context, tx store.Tx, start store.Start) (store.Started, error) {
	if err := e.tidyUIDs(ctx, tx, &start.UID); err != nil {
		return store.Started{}, err
	}
	run, err := e.prepare(start)
	if err == nil && start.Again {
		err = messages.CheckUID(run.UID)
	}
	if err != nil {
		return store.Started{}, err
	}
	if start.Again {
		return e.startAgain(ctx, tx, run)
	}
	var slot Slot
	w := e.worker.Load()
	if tx == nil && run.Delay == 0 {
		slot = w.spareSlot(&run.Row, e.LastFleet(), WaitIfSlotsTurnOver)
		defer drop(slot)
	}
	for {
		var inserted *store.Insert
		err := e.Write(ctx, tx, len(run.Input), func(t *transition.Txn) (transition.Stage, error) {
			inserted = w.insert(t, run, slot)
			return nil, nil
		})
		if err != nil {
			return store.Started{}, err
		}
		if inserted.Created {
			started := store.Started{ID: run.ID, UID: run.UID, Workflow: run.Workflow}
			if start.Summarise {
				started.Created = new(e.Inspector.Summarise(inserted.Stored()))
			}
			return started, nil
		}
		drop(slot)
		found, err := e.existing(ctx, tx, run.UID)
		if errors.Is(err, durabletype.ErrNotFound) {
			continue // Retention deleted it in between.
		} else if err != nil {
			return store.Started{}, err
		}
		if found.ID == run.ID {
			e.Notices.Publish(store.Notice{Kind: store.OwnershipInDoubt}, nil) // An acknowledgement was lost, perhaps of a claim.
		}
		return store.Started{ID: found.ID, UID: found.UID, Workflow: found.Workflow, Existed: found.ID != run.ID}, nil
	}
}

// startAgain creates a run unless its uid has an open one, or one of another workflow.
func (e *Engine) startAgain(ctx context.Context, tx store.Tx, run *store.Insert) (store.Started, error) {
	var started store.Started
	err := e.Write(ctx, tx, len(run.Input), func(t *transition.Txn) (transition.Stage, error) {
		started = store.Started{ID: run.ID, UID: run.UID, Workflow: run.Workflow}
		latest, own := store.Ref{UID: run.UID}, &store.Lookup{Ref: store.Ref{ID: run.ID}}
		t.Lock(latest)
		t.Batch.Lookups = append(t.Batch.Lookups, own)
		return func(t *transition.Txn) (transition.Stage, error) {
			switch r, err := t.Locked(latest); {
			case own.Run != nil: // The last try committed.
			case errors.Is(err, durabletype.ErrNotFound):
				return messages.Replace(t, nil, new(*run))
			case err != nil:
				return nil, err
			case r.UID != run.UID: // This very transaction starts it again.
				return nil, transition.ErrBusy
			case r.Status.Ended() && r.Workflow == run.Workflow:
				return messages.Replace(t, r, new(*run))
			default:
				started = store.Started{ID: r.ID, UID: r.UID, Workflow: r.Workflow, Existed: true}
			}
			return nil, nil
		}, nil
	})
	if err != nil {
		return store.Started{}, err
	}
	return started, nil
}

// existing reads the run that a start ran into. Taking its lock is a write, and a write's commit
// waits for the standby: an earlier start that gave up waiting may not have reached it yet.
func (e *Engine) existing(ctx context.Context, tx store.Tx, uid string) (*store.Row, error) {
	if tx != nil {
		run, err := e.Lookup(ctx, tx, store.Lookup{Ref: store.Ref{UID: uid}})
		if err != nil {
			return nil, err
		}
		return &run.Row, nil
	}
	var found store.Row
	err := e.Write(ctx, nil, 0, transition.WithRun(store.Ref{UID: uid}, func(_ *transition.Txn, r *transition.Run) (transition.Stage, error) {
		found = r.Row
		return nil, nil
	}))
	return &found, err
}
