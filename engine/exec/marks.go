package exec

import (
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Mark decodes into out a value that is produced once, and recorded. A cancel doesn't stop it.
func (b *Branch) Mark(r *Request, out any, produce func() any, invent func() Invention) error {
	done, _ := b.Operate(r, Actions{
		Advance: func(op *journal.Operation) {
			b.Record(&store.Record{Key: op.Key, Phase: store.PhaseDone, Outcome: store.PlainValue(produce())})
		},
		Invent: func(*journal.Operation) Invention { return invent() },
	})
	return b.Open(done.Key, done.Outcome, out)
}

// ReadClock brings Clock up to date.
func (b *Branch) ReadClock() {
	b.x.refresh(host.Change{})
	b.ExitIfDead()
}

// Settle returns the run's cancellation if it has one, and otherwise has cancels refused from now on.
// Neither can be undone, so it needs no record.
func (b *Branch) Settle() error {
	if err := b.Enter(); err != nil {
		return err
	}
	x := b.x
	defer x.mu.Unlock()
	switch {
	case x.cancel != nil || x.settled || x.rehearsal != nil:
	case x.stall != nil:
		b.stop()
	case !x.confirmed && x.plan == nil:
		x.owed.settle = true
	default:
		x.refresh(host.Change{Settle: true})
		b.ExitIfDead()
	}
	if x.cancel != nil {
		x.cancelShown = true
		return new(*x.cancel)
	}
	return nil
}
