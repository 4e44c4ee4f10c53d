package engine

import (
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/repair"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// withHistory reads all of a locked run.
func withHistory(next func(t *transition.Txn, r *transition.Run, run *store.Run, history *store.History) (transition.Stage, error)) transition.RunStage {
	return func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		history, lookup := &store.History{Run: r.ID}, &store.Lookup{Ref: store.Ref{ID: r.ID}, WithInput: true, WithValue: true}
		t.Batch.Histories = append(t.Batch.Histories, history)
		t.Batch.Lookups = append(t.Batch.Lookups, lookup)
		return func(t *transition.Txn) (transition.Stage, error) { return next(t, r, lookup.Run, history) }, nil
	}
}

// journalOf indexes a history for a repair.
func (e *Engine) journalOf(run *store.Run, history *store.History) (*journal.Journal, error) {
	j := journal.New(e.Coder, run.UID, "")
	if err := j.Load(history.Records); err != nil {
		return nil, repair.Unreadable(err)
	}
	return &j, nil
}

// lookUp asks for runs, with their outcomes.
func lookUp(t *transition.Txn, runs []store.Started) []*store.Lookup {
	lookups := make([]*store.Lookup, len(runs))
	for i, run := range runs {
		lookups[i] = &store.Lookup{Ref: store.Ref{ID: run.ID}, WithValue: true}
	}
	t.Batch.Lookups = append(t.Batch.Lookups, lookups...)
	return lookups
}

// nextSeq is the Seq of a record that follows a whole history.
func nextSeq(history *store.History) int {
	if len(history.Records) == 0 {
		return 1
	}
	return history.Records[len(history.Records)-1].Seq + 1
}

// appendAll adds records to the journal of a run whose lock t holds. Those that an earlier try stored are skipped.
func appendAll(t *transition.Txn, run *store.Row, records []store.Record) {
	for i := range records {
		t.Batch.Appends = append(t.Batch.Appends, &store.Append{Run: run.ID, Epoch: run.Epoch, Record: &records[i], Repeated: true})
	}
}
