package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Start describes a run to create.
type Start struct {
	// UID may be empty, and the run then gets a fresh one.
	UID             string
	Workflow, Queue string
	Input           any
	By              string
	Labels          map[string]string
	Priority        durabletype.Priority
	Key             string
	Delay, Timeout  time.Duration
	AlwaysRuns      bool
	// Summarise asks for [Started.Created].
	Summarise bool
}

// Started identifies the run that has a uid.
type Started struct {
	ID       ID     `json:"id"`
	UID      string `json:"uid"`
	Workflow string `json:"workflow"`
	// Existed is set if an earlier start created it.
	Existed bool `json:"-"`
	// Created is the run as this start stored it, if it did.
	Created *durabletype.Summary `json:"-"`
}

// prepare checks a start and encodes its input.
func (e *Engine) prepare(start Start) (Insert, error) {
	err := cmp.Or(
		durabletype.CheckOptionalName("uid", start.UID), durabletype.CheckName("the workflow's name", start.Workflow), durabletype.CheckQueue(start.Queue),
		durabletype.CheckOptionalName("the caller", start.By), durabletype.CheckOptionalName("the key", start.Key), durabletype.CheckLabels(start.Labels))
	switch {
	case err != nil:
		return Insert{}, err
	case start.Priority < durabletype.Low || start.Priority > durabletype.Urgent:
		return Insert{}, durabletype.ErrInvalid.Withf("priority %d is none of Low, Normal, High and Urgent", start.Priority)
	case start.Timeout < 0:
		return Insert{}, durabletype.ErrInvalid.Withf("the timeout %s is negative", start.Timeout)
	}
	input, err := e.payloads.encode(start.Input)
	if err != nil {
		return Insert{}, err
	}
	row := Row{ID: newID(), UID: start.UID, Workflow: start.Workflow, Queue: start.Queue, Priority: start.Priority, Key: start.Key}
	if row.AlwaysRuns = start.AlwaysRuns; row.UID == "" {
		row.UID = row.ID.String()
	}
	run := Run{Row: row, StartedBy: start.By, Labels: maps.Clone(start.Labels), Input: input}
	return Insert{Run: run, Delay: max(start.Delay, 0), Timeout: start.Timeout}, nil
}

// insert asks for a run to be created: running here if this worker has a slot for it, else queued.
func (t *txn) insert(run Insert, s *slot) *Insert {
	t.batch.Inserts = append(t.batch.Inserts, &run)
	if run.Delay > 0 && t.soon(run.Delay) || run.Timeout > 0 && t.soon(run.Timeout) {
		t.notify(Topic{Kind: topicTimers})
	}
	if t.claimNew(&run, s) {
		return &run
	}
	if run.Status = durabletype.Queued; run.Delay == 0 {
		t.fleet.address(&run.Row)
	}
	if run.Held {
		t.notify(gateTopic(run.Queue))
	}
	return &run
}

// Start creates a run, or finds the one that has its uid. With a tx, it takes effect when that commits.
func (e *Engine) Start(ctx context.Context, tx Tx, start Start) (Started, error) {
	run, err := e.prepare(start)
	if err != nil {
		return Started{}, err
	}
	var s *slot
	if tx == nil && run.Delay == 0 {
		s = e.worker.Load().spareSlot(&run.Row, e.fleet.Load(), startPatience)
		defer s.drop()
	}
	for {
		var inserted *Insert
		err := e.write(ctx, tx, len(run.Input), func(t *txn) (stage, error) {
			inserted = t.insert(run, s)
			return nil, nil
		})
		if err != nil {
			return Started{}, err
		}
		if inserted.Created {
			started := Started{ID: run.ID, UID: run.UID, Workflow: run.Workflow}
			if start.Summarise {
				started.Created = new(e.summarise(inserted.Stored()))
			}
			return started, nil
		}
		s.drop()
		found, err := e.existing(ctx, tx, run.UID)
		if errors.Is(err, durabletype.ErrNotFound) {
			continue // Retention deleted it in between.
		} else if err != nil {
			return Started{}, err
		}
		if found.ID == run.ID {
			e.hub.publish(Topic{Kind: topicOwned}, nil) // An acknowledgement was lost, perhaps of a claim.
		}
		return Started{ID: found.ID, UID: found.UID, Workflow: found.Workflow, Existed: found.ID != run.ID}, nil
	}
}

// existing reads the run that a start ran into. Taking its lock is a write, and a write's commit
// waits for the standby: an earlier start that gave up waiting may not have reached it yet.
func (e *Engine) existing(ctx context.Context, tx Tx, uid string) (*Row, error) {
	if tx != nil {
		run, err := e.lookup(ctx, tx, Lookup{Ref: Ref{UID: uid}})
		if err != nil {
			return nil, err
		}
		return &run.Row, nil
	}
	var found Row
	err := e.write(ctx, nil, 0, withRun(Ref{UID: uid}, func(_ *txn, r *row) (stage, error) {
		found = r.Row
		return nil, nil
	}))
	return &found, err
}

// Result waits for a run to end, and decodes its result into out or returns its failure.
func (e *Engine) Result(ctx context.Context, ref Ref, out any) error {
	outcome, err := e.awaitEnding(ctx, ref, out != nil)
	switch {
	case err != nil:
		return err
	case outcome.Failure != "":
		return e.payloads.failure(outcome.Failure)
	}
	return e.payloads.decode(outcome.Value, out)
}

// AwaitEnding waits for a run to end, in whatever way.
func (e *Engine) AwaitEnding(ctx context.Context, uid string) error {
	_, err := e.awaitEnding(ctx, Ref{UID: uid}, false)
	return err
}

func (e *Engine) awaitEnding(ctx context.Context, ref Ref, withValue bool) (outcome Outcome, err error) {
	if ref.ID == (ID{}) {
		run, err := e.lookup(ctx, nil, Lookup{Ref: ref, WithValue: withValue})
		if err != nil {
			return outcome, err
		}
		if run.Status.Ended() {
			return run.Outcome, nil
		}
		ref = Ref{ID: run.ID}
	}
	err = e.watch(ctx, func(announced *Outcome) (bool, error) {
		if announced != nil {
			outcome = *announced
			return true, nil
		}
		run, err := e.lookup(ctx, nil, Lookup{Ref: ref, WithValue: withValue})
		if err != nil {
			return false, err
		}
		outcome = run.Outcome
		return run.Status.Ended(), nil
	}, Topic{topicEnded, ref.ID})
	return outcome, err
}
