package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/repair"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Fork describes a new run that replays another's journal up to a step, and goes on from there.
type Fork struct {
	Call
	// NewUID may be empty, and the fork then gets a fresh one.
	NewUID string
	// Step is the first step to do anew, or empty to start from the beginning.
	Step string
}

// Fork creates the run that fork describes, or finds it if an earlier call did.
func (e *Engine) Fork(ctx context.Context, fork Fork) (store.Started, error) {
	untidy := e.tidyUIDs(ctx, nil, &fork.UID, &fork.NewUID)
	i, err := fork.begin(durabletype.ActionFork)
	if err = cmp.Or(untidy, err, durabletype.CheckOptionalName("the new uid", fork.NewUID)); err != nil {
		return store.Started{}, err
	}
	id := store.NewID()
	existing := &store.Lookup{Ref: store.Ref{UID: cmp.Or(fork.NewUID, id.String())}}
	create := withHistory(func(t *transition.Txn, _ *transition.Run, source *store.Run, history *store.History) (transition.Stage, error) {
		if err := respellStep(&fork.Step, history.Records); err != nil || existing.Run != nil {
			return nil, err
		}
		past, err := e.pastOf(source, history, fork.Step)
		if err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(t.Fleet.Executors, func(x durabletype.Executor) bool { return isFirstVersion(&x, &source.Row) }); at >= 0 && len(past.Records) > 0 {
			return nil, durabletype.ErrConflict.Withf("the worker %q is of the library's first version, and could repeat what the fork keeps; stop it first", t.Fleet.Executors[at].Name)
		}
		i.At = t.Now
		run := store.Run{StartedBy: fork.By, Labels: source.Labels, Input: source.Input, Row: store.Row{
			ID: id, UID: existing.UID, Workflow: source.Workflow, Queue: source.Queue, Priority: source.Priority, Key: source.Key,
			Detail: store.Detail{AlwaysRuns: source.AlwaysRuns, Carried: source.Carried, Rules: source.Rules, ForkedFrom: source.UID, ForkStep: &fork.Step, Interventions: []store.Intervention{i.Intervention}},
		}}
		run.Sources, run.LastResult = append(slices.Clone(source.Sources), source.ID), source.LastResult
		run.EarlierLabelChanges, run.LabelChanges = source.EarlierLabelChanges, past.LabelChanges(source)
		// A fork that keeps records from after the point of no return is past it too.
		if source.SettledAfter > 0 && past.UpTo >= float64(source.SettledAfter) {
			run.Settled, run.SettledAfter = true, source.SettledAfter
		}
		return withEndings(t, past, source.Inbox, func(t *transition.Txn) transition.Stage {
			t.Batch.Lookups = append(t.Batch.Lookups, existing)
			return insertWithHistory(t, &store.Insert{Run: run, Timeout: source.TimeLimit()}, &past.History)
		}), nil
	})
	err = e.WriteAlone(ctx, transition.WithRun(i.run, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		existing.Run, t.Batch.Lookups = nil, append(t.Batch.Lookups, existing)
		t.ReadFleet()
		return create(t, r)
	}))
	if err != nil {
		return store.Started{}, err
	}
	if existing.Run == nil || existing.Run.ForkedFrom != fork.UID {
		return store.Started{}, durabletype.ErrUIDTaken.Withf("another run has the uid %q", existing.UID)
	}
	if step := existing.Run.ForkStep; step != nil && *step != fork.Step {
		return store.Started{}, durabletype.ErrConflict.Withf("%q is already a fork of this run, from %q; choose another uid", existing.UID, *step)
	}
	return store.Started{ID: existing.Run.ID, UID: existing.UID, Workflow: existing.Run.Workflow, Existed: existing.Run.ID != id}, nil
}

// isFirstVersion reports whether a live worker that names no build could take a run.
func isFirstVersion(x *durabletype.Executor, run *store.Row) bool {
	return x.Build == "" && !x.Silent && x.Serves(run.Queue, run.Workflow)
}

func (e *Engine) pastOf(source *store.Run, history *store.History, step string) (*repair.Past, error) {
	if step == "" {
		return &repair.Past{}, nil
	}
	j, err := e.journalOf(source, history)
	if err != nil {
		return nil, err
	}
	return repair.Before(e.Coder, j, &source.Row, history, step)
}

// withEndings adds to a past the endings of the children that its run never heard of, as messages that follow a Seq.
// A fork can neither do a child's work again nor be told when another's child ends, so it is refused if one is missing.
func withEndings(t *transition.Txn, past *repair.Past, lastMessage int, next func(*transition.Txn) transition.Stage) transition.Stage {
	children := lookUp(t, past.Unheard)
	return func(t *transition.Txn) (transition.Stage, error) {
		size := past.InboxBytes()
		for i, child := range children {
			switch uid := past.Unheard[i].UID; {
			case child.Run == nil:
				return nil, durabletype.ErrConflict.Withf("the child %q was started before that step, and is no longer stored; fork from a step before it", uid)
			case !child.Run.Status.Ended():
				return nil, durabletype.ErrConflict.Withf("the child %q was started before that step, and is still open; let it end, or fork from a step before it", uid)
			}
			report := t.Report(&child.Run.Row, child.Run.Outcome, size)
			report.Seq, report.At = lastMessage+1+i, child.Run.UpdatedAt
			past.Messages, size = append(past.Messages, report), size+report.Size()
		}
		return next(t), nil
	}
}

// insertWithHistory creates a queued run that already has a past.
func insertWithHistory(t *transition.Txn, run *store.Insert, past *store.History) transition.Stage {
	if len(past.Records) > 0 {
		run.Epoch, run.Repaired = 1, true
	}
	if len(past.Messages) > 0 {
		run.Inbox = past.Messages[len(past.Messages)-1].Seq
	}
	run.InboxBytes, run.InboxSpent = past.InboxBytes(), run.Inbox-len(past.Messages)
	t.Insert(run)
	return func(t *transition.Txn) (transition.Stage, error) {
		if !run.Created {
			return nil, nil
		}
		appendAll(t, &run.Row, past.Records)
		for _, message := range past.Messages {
			message.Start = "" // It is the source's uid that it would start again.
			if message.IsFromRun() {
				message.Key = message.Token.String() // Its caller waits for the source's answer.
			}
			t.Batch.Deliveries = append(t.Batch.Deliveries, run.Delivery(message))
		}
		for token, answer := range journal.Answers(past.Records) {
			t.Batch.Publications = append(t.Batch.Publications, store.ReplyTo(run.ID, token, answer))
		}
		return nil, nil
	}
}
