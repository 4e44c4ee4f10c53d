package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Fork describes a new run that replays another's journal up to a step, and goes on from there.
type Fork struct {
	UID string
	// NewUID may be empty, and the fork then gets a fresh one.
	NewUID string
	// Step is the first step to do anew, or empty to start from the beginning.
	Step string
	By   string
}

// Fork creates the run that fork describes, or finds it if an earlier call did.
func (e *Engine) Fork(ctx context.Context, fork Fork) (store.Started, error) {
	untidy := e.tidyUIDs(ctx, nil, &fork.UID, &fork.NewUID)
	err := cmp.Or(untidy, durabletype.CheckName("uid", fork.UID), durabletype.CheckOptionalName("the new uid", fork.NewUID), durabletype.CheckOptionalName("the caller", fork.By))
	if err != nil {
		return store.Started{}, err
	}
	id := store.NewID()
	existing := &store.Lookup{Ref: store.Ref{UID: cmp.Or(fork.NewUID, id.String())}}
	err = e.WriteAlone(ctx, withHistory(fork.UID, func(t *transition.Txn, _ *transition.Run, source *store.Run, history *store.History) (transition.Stage, error) {
		if err := respellStep(&fork.Step, history.Records); err != nil {
			return nil, err
		}
		past, upTo, err := e.historyBefore(fork.Step, history)
		if err != nil {
			return nil, err
		}
		run := store.Run{StartedBy: fork.By, Labels: source.Labels, Input: source.Input, Row: store.Row{
			ID: id, UID: existing.UID, Workflow: source.Workflow, Queue: source.Queue, Priority: source.Priority, Key: source.Key,
			Detail: store.Detail{AlwaysRuns: source.AlwaysRuns, ForkedFrom: source.UID, ForkStep: &fork.Step},
		}}
		// A fork that keeps records from after the point of no return is past it too.
		if source.SettledAfter > 0 && upTo >= float64(source.SettledAfter) {
			run.Settled, run.SettledAfter = true, source.SettledAfter
		}
		t.Batch.Lookups = append(t.Batch.Lookups, existing)
		return insertWithHistory(t, run, source.TimeLimit(), past), nil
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

// insertWithHistory creates a queued run that already has a past.
func insertWithHistory(t *transition.Txn, run store.Run, timeout time.Duration, past store.History) transition.Stage {
	run.Epoch = 1 // Its first claim must read the journal, and a cancel must let it clean up.
	for _, message := range past.Messages {
		run.Inbox, run.InboxBytes = message.Seq, run.InboxBytes+message.Size()
	}
	run.InboxSpent = run.Inbox - len(past.Messages)
	inserted := &store.Insert{Run: run, Timeout: timeout}
	t.Insert(inserted)
	return func(t *transition.Txn) (transition.Stage, error) {
		if !inserted.Created {
			return nil, nil
		}
		for _, record := range past.Records {
			t.Batch.Appends = append(t.Batch.Appends, &store.Append{Run: run.ID, Epoch: run.Epoch, Record: &record})
		}
		for _, message := range past.Messages {
			t.Batch.Deliveries = append(t.Batch.Deliveries, store.Delivery{Run: run.ID, Message: message})
		}
		return nil, nil
	}
}

// historyBefore cuts a history where the code first has a step, or at a cancel if that came sooner. It keeps the
// signals taken before the cut, and the children that have ended. upTo is the place of the last record before the cut.
func (e *Engine) historyBefore(step string, history *store.History) (past store.History, upTo float64, err error) {
	if step == "" {
		return past, 0, nil
	}
	records, err := journal.InCodeOrder(e.Coder, history.Records)
	if err != nil {
		return past, 0, durabletype.ErrMismatch.Withf("the run's journal can't be read: %v; fork it from a client that has its key", err)
	}
	cut := slices.IndexFunc(records, func(r journal.Placed) bool { return r.Kind == durabletype.KindStep && r.Name == step })
	if cut < 0 {
		return past, 0, durabletype.ErrInvalid.Withf("the run has recorded no step %q", step)
	}
	ended := map[string]bool{}
	for _, message := range history.Messages {
		ended[message.Topic] = true
	}
	taken, children := map[int]bool{}, map[string]bool{}
	for _, record := range records[:cut] {
		if failure := e.Coder.Failure(record.Failure); failure != nil && record.Message == 0 &&
			(errors.Is(failure, durabletype.ErrCancelled) || errors.Is(failure, durabletype.ErrDeadline)) {
			break
		}
		var child store.Started
		if record.Kind == durabletype.KindChild && payload.Unmarshal([]byte(record.Value), &child) == nil {
			if topic := store.ChildTopic(child.ID); ended[topic] {
				children[topic] = true
			} else {
				// The fork starts a child of its own here, and replay must not take that for a change to the code.
				record.Phase, record.Outcome = store.PhaseReset, store.Outcome{}
			}
		}
		taken[record.Message] = true
		past.Records, upTo = append(past.Records, record.Record), record.Place
	}
	// An at-most-once step in another branch may have begun before the cut and finished after it.
	begun := map[durabletype.Key]bool{}
	for _, record := range past.Records {
		begun[record.Key] = record.Phase == store.PhaseBegun
	}
	for _, record := range records[cut:] {
		if begun[record.Key] && record.Phase == store.PhaseDone && record.Failure == "" {
			past.Records = append(past.Records, record.Record)
		}
	}
	for _, message := range history.Messages {
		if taken[message.Seq] || strings.HasPrefix(message.Topic, store.ChildPrefix) && children[message.Topic] {
			past.Messages = append(past.Messages, message)
		}
	}
	past.Records, err = journal.WithVerdicts(e.Coder, past.Records, history.Records)
	return past, upTo, err
}
