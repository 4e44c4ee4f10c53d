package exec

import (
	"context"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/verdict"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// SortRetry rehearses a run that has just been retried, to find what followed from its failures. It returns the records
// that say so, or the ending that takes their place. It returns neither for any other run.
func SortRetry(ctx context.Context, config *host.Config, body Body, run *store.Run, update *host.Update) ([]store.Record, *host.Ending) {
	if !slices.ContainsFunc(update.History.Records, func(r store.Record) bool { return r.Phase == store.PhaseReset }) {
		return nil, nil
	}
	var amendment journal.Amendment
	var voids []store.Record
	x := New(config, body, run)
	if !x.play(ctx, update, &rehearsal{sortsRetry: true}, func() {
		if unsorted := x.journal.Unsorted(); unsorted != nil {
			amendment, voids = verdict.SortRetry(x.events(), unsorted)
		}
	}) {
		return nil, &host.Ending{Release: true}
	}
	if amendment.Retry == nil {
		return nil, nil
	} else if x.stall != nil {
		return nil, &host.Ending{Stall: x.stall}
	}
	sorted, err := amendment.Record(config.Coder, "retried", x.journal.LastSeq+1)
	if err != nil {
		return nil, host.Unstorable(err, update)
	}
	// A step that is done again may be the last with an effect that is right, so see first where its success leads.
	if len(amendment.Retry.Turns) > 0 && update.Row.Cancel == nil {
		ahead := *update
		ahead.History.Records, x = append(slices.Clip(update.History.Records), sorted), New(config, body, run)
		if x.play(ctx, &ahead, &rehearsal{lookAhead: true}, func() {}) && x.stall != nil && x.stall.Doubt == amendment.Retry.Doubt {
			return nil, &host.Ending{Stall: x.stall}
		}
	}
	for i := range voids {
		voids[i].Seq = sorted.Seq + 1 + i
	}
	return append([]store.Record{sorted}, voids...), nil
}

// checkRetry is called as a branch enters an operation, and with nil as it returns.
func (b *Branch) checkRetry(op *journal.Operation) {
	if r := b.x.rehearsal; r != nil && r.holds != nil {
		if from, found := r.holds[b.cursor.Path]; found && (op == nil || op.Place >= from) || op != nil && op.Redo {
			r.events = append(r.events, &verdict.Event{Type: verdict.Return, Branch: b.cursor.Path, Held: true})
			b.stop()
		}
	}
	switch {
	case !b.cursor.HasTurns():
	case op == nil:
		b.stallOnTurns(b.cursor.UnfinishedTurns())
	default:
		b.stallOnTurns(b.cursor.DoubtfulTurn(op.Key))
	}
}

func (b *Branch) stallOnTurns(turns *journal.Turns) {
	if turns != nil {
		b.StallUnlessAccepted(b.x.journal.RetryDoubt(), func() *durabletype.Error { return verdict.Miscounted(turns, b.Site()()) })
	}
}
