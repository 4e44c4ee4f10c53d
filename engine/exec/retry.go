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

// FindFollowers rehearses a run that has just been retried, to find what followed from its failures. It returns the records
// that say so, or the ending that takes their place. It returns neither for any other run.
func FindFollowers(ctx context.Context, config *host.Config, body Body, run *store.Run, update *host.Update) ([]store.Record, *host.Ending) {
	if !slices.ContainsFunc(update.History.Records, func(r store.Record) bool { return r.Phase == store.PhaseReset }) {
		return nil, nil
	}
	var amendment journal.Amendment
	var voids []store.Record
	x := New(config, body, run)
	if !x.play(ctx, update, &rehearsal{findsFollowers: true}, func() {
		if pending := x.journal.PendingRetry(); pending != nil {
			amendment, voids = verdict.FindFollowers(x.events(), pending, update.Row.FailedUnder == config.Build)
			amendment.Retry.Build = config.Build
		}
	}) {
		return nil, &host.Ending{Release: true}
	}
	if amendment.Retry == nil {
		return nil, nil
	} else if x.stall != nil {
		return nil, &host.Ending{Stall: x.stall}
	}
	found, err := amendment.Record(config.Coder, "retried", x.journal.LastSeq+1)
	if err != nil {
		return nil, host.Unstorable(err, update)
	}
	// If success would lead to a stall, it is better to stall now, before anything is done again.
	if len(amendment.Retry.Turns) > 0 && update.Row.Cancel == nil {
		ahead := *update
		ahead.History.Records, x = append(slices.Clip(update.History.Records), found), New(config, body, run)
		var doubt *durabletype.Error
		if !x.play(ctx, &ahead, &rehearsal{lookAhead: true}, func() { voids, doubt = verdict.KeepSameWay(x.events(), x.journal.Loaded(), amendment.Retry, voids) }) {
			return nil, &host.Ending{Release: true}
		}
		if x.stall != nil && x.stall.Doubt == amendment.Retry.Doubt {
			return nil, &host.Ending{Stall: x.stall}
		} else if doubt != nil && x.journal.AcceptedAt(amendment.Retry.Doubt) == 0 {
			return nil, &host.Ending{Stall: &host.Stall{Cause: doubt, Doubt: amendment.Retry.Doubt}}
		}
	}
	for i := range voids {
		voids[i].Seq = found.Seq + 1 + i
	}
	return append([]store.Record{found}, voids...), nil
}

// holdAt stops a branch, in the rehearsal that finds followers, at an operation that is a failure or follows from one.
func (b *Branch) holdAt(r *Request, op *journal.Operation) {
	if from, found := b.x.rehearsal.holds[b.cursor.Path]; found && op.Place >= from || op.Redo {
		b.hold()
	}
	if op.Done != nil && r.Winner != nil {
		if winner := r.Winner(op.Done); winner != nil {
			b.awaitFinished(winner)
		}
	}
}

func (b *Branch) hold() {
	r := b.x.rehearsal
	r.events = append(r.events, &verdict.Event{Type: verdict.Return, Branch: b.cursor.Path, Held: true})
	b.stop()
}

func (x *Execution) findsFollowers() bool { return x.rehearsal != nil && x.rehearsal.findsFollowers }

// checkReturn is called as a branch's function returns. One that has left out its failure is held all the same.
func (b *Branch) checkReturn() {
	if b.x.findsFollowers() && b.x.rehearsal.holds[b.cursor.Path] != 0 {
		b.hold()
	} else if b.cursor.HasTurns() {
		b.stallOnTurns(b.cursor.UnfinishedTurns())
	}
}

func (b *Branch) stallOnTurns(turns *journal.Turns) {
	if turns != nil {
		b.StallUnlessAccepted(b.x.journal.RetryDoubt(), func() *durabletype.Error { return verdict.Miscounted(turns, b.Site()()) })
	}
}
