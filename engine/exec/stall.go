package exec

import (
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/callsite"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
)

// StallOn stops the branch for good, and the run once its steps in flight have been recorded: one that
// is cut short would be repeated or, if it is at most once, fail. It doesn't return.
func (b *Branch) StallOn(cause *durabletype.Error, doubt string) {
	b.ExitIfDead()
	if x := b.x; x.stall == nil {
		x.stall = &host.Stall{Cause: cause, Doubt: doubt, Cancelled: x.cancel != nil}
		if ctx := x.ctx; x.rehearsal == nil && x.active > 1 {
			go func() {
				x.Drain(ctx)
				x.mu.Lock()
				defer x.mu.Unlock()
				x.finish(host.Ending{Stall: x.stall})
			}()
		}
	}
	b.stop()
}

func (b *Branch) StallUnlessAccepted(doubt string, cause func() *durabletype.Error) {
	if b.x.journal.AcceptedAt(doubt) == 0 {
		b.StallOn(cause(), doubt)
	}
}

// stop blocks the branch until it is killed.
func (b *Branch) stop() { b.block(Blocker{ready: func() bool { return false }}) }

// Panicked stalls the run for a panic in the branch's code, and doesn't return, unless the library's first
// version recorded the panic as the branch's error.
func (b *Branch) Panicked(cause *durabletype.Error) error {
	key := durabletype.Key{Branch: b.cursor.Path, Kind: durabletype.KindMark, Name: journal.Panic}
	if op := b.x.journal.Find(key); op != nil && op.Done != nil {
		return b.Open(key, op.Done.Outcome, nil)
	}
	if b.x.rehearsal != nil && b.inventedAny {
		b.giveUp(cause.Message + ", after an invented answer")
	}
	b.StallOn(cause, "")
	return nil
}

// Site returns a function that gives the file and line from which the workflow's code made the current call.
func (b *Branch) Site() func() string { return callsite.Here(b.startedAt) }
