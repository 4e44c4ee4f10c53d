package engine

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// withHistory locks a run, and reads all of it.
func withHistory(uid string, next func(t *transition.Txn, r *transition.Run, run *store.Run, history *store.History) (transition.Stage, error)) transition.Stage {
	return transition.WithRun(store.Ref{UID: uid}, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		history, lookup := &store.History{Run: r.ID}, &store.Lookup{Ref: store.Ref{ID: r.ID}, WithInput: true, WithValue: true}
		t.Batch.Histories = append(t.Batch.Histories, history)
		t.Batch.Lookups = append(t.Batch.Lookups, lookup)
		return func(t *transition.Txn) (transition.Stage, error) { return next(t, r, lookup.Run, history) }, nil
	})
}

// Retry queues a failed or stalled run again. The operation whose error ended a failed one is done anew; all else replays.
func (e *Engine) Retry(ctx context.Context, uid, by string) error {
	if err := checkCall(uid, by); err != nil {
		return err
	}
	token := store.NewID()
	return e.WriteAlone(ctx, withHistory(uid, func(t *transition.Txn, r *transition.Run, run *store.Run, history *store.History) (transition.Stage, error) {
		if slices.ContainsFunc(r.Retired, func(g store.Retirement) bool { return g.Token == token }) {
			return nil, nil
		}
		retried := store.Retirement{Generation: durabletype.Generation{Reason: "retried", By: by}, Token: token}
		if r.Status == store.Stalled {
			if r.Stall != nil {
				r.Version = r.Stall.Version // For the generation's description.
			}
			t.Retire(r, retried)
			r.Version = ""
			t.Unstall(r)
			return nil, nil
		}
		if r.Status != durabletype.Failed {
			return nil, durabletype.ErrConflict.Withf("the run is %s; only a failed or stalled run can be retried", r.Status)
		}
		culprits, err := e.culprits(e.Coder.Failure(run.Failure), history.Records)
		if err != nil {
			return nil, err
		}
		if err := refuseFailedChildren(culprits, history.Messages); err != nil {
			return nil, err
		}
		for i, c := range culprits {
			reset := &store.Record{Seq: nextSeq(history) + i, Key: c.Key, Phase: store.PhaseReset}
			t.Batch.Appends = append(t.Batch.Appends, &store.Append{Run: r.ID, Epoch: r.Epoch, Record: reset})
		}
		t.Retire(r, retried)
		r.Version = "" // The fix is most likely in another version.
		t.RenewDeadline(r)
		t.Enqueue(r)
		return nil, nil
	}))
}

// culprit is a failed operation that a retry does again.
type culprit struct {
	store.Record
	// certain is set if the run failed with this operation's error.
	certain    bool
	atMostOnce bool
}

// culprits finds, in each branch, the latest operation that failed as the run did. When the run's
// error says nothing of its source, a branch's last operation is taken for it, if that failed.
func (e *Engine) culprits(failure *durabletype.Error, records []store.Record) (culprits []culprit, err error) {
	sourceKnown := errors.Is(failure, durabletype.ErrMismatch) || errors.Is(failure, durabletype.ErrQuarantined) || errors.Is(failure, durabletype.ErrPanic)
	j := journal.New(e.Coder)
	if err := j.Load(records); err != nil {
		return nil, err
	}
	passed, found := map[string]bool{}, map[string]bool{}
	for _, record := range slices.Backward(records) {
		op := j.Find(record.Key)
		if op == nil || op.Done == nil || op.Done.Seq != record.Seq || found[record.Branch] {
			continue
		}
		suspect := !sourceKnown && !passed[record.Branch] && record.Failure != ""
		passed[record.Branch] = true
		cause := e.Coder.Failure(record.Failure)
		if cause == nil && record.Kind == durabletype.KindWait && record.Message == 0 && strings.HasPrefix(record.Name, store.SignalPrefix) {
			cause = durabletype.ErrTimeout // A receive that took no signal.
		}
		certain := cause != nil && cause.Code == failure.Code && cause.Step == failure.Step
		if !certain && !suspect {
			continue
		}
		found[record.Branch] = true
		culprits = append(culprits, culprit{Record: record, certain: certain, atMostOnce: op.Begun})
	}
	if slices.ContainsFunc(culprits, func(c culprit) bool { return c.certain }) {
		// The code dealt with the other failures.
		culprits = slices.DeleteFunc(culprits, func(c culprit) bool { return !c.certain })
	}
	for _, c := range culprits {
		if c.atMostOnce {
			return nil, durabletype.ErrConflict.Withf("step %q is at most once; to run it again, fork the run from it", c.Name)
		}
	}
	return culprits, nil
}

// refuseFailedChildren refuses a retry that could only read a child's old failure again.
func refuseFailedChildren(culprits []culprit, messages []store.Message) error {
	var in journal.Inbox
	for _, message := range messages {
		in.Add(message)
	}
	for _, c := range culprits {
		if taken := in.BySeq[c.Message]; c.certain && taken != nil && !taken.IsSignal() && in.Next(taken.Topic).Failure != "" {
			return durabletype.ErrConflict.Withf("the run failed because its child %q did; retry the child and let it complete first, or fork this run", c.Name)
		}
	}
	return nil
}
