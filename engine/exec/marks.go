package exec

import (
	"crypto/rand"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// mark decodes into out a value that is produced once, and recorded. A cancel doesn't stop it.
func (b *Branch) mark(r *Request, out any, produce func() any, invent func() Invention) error {
	done, _ := b.Operate(r, Actions{
		Advance: func(op *journal.Operation) {
			b.Record(&store.Record{Key: op.Key, Phase: store.PhaseDone, Outcome: store.PlainValue(produce())})
		},
		Invent: func(*journal.Operation) Invention { return invent() },
	})
	return b.Open(done.Key, done.Outcome, out)
}

// Now returns the store's time when this call was first made.
func (b *Branch) Now() (now time.Time, err error) {
	if err := b.Enter(); err != nil {
		return now, err
	}
	defer b.x.mu.Unlock()
	err = b.mark(&Request{Kind: durabletype.KindMark, Name: "now", Anonymous: true}, &now, func() any {
		b.x.refresh(host.Change{})
		b.ExitIfDead()
		return b.x.now.UTC()
	}, func() Invention { return Invention{Outcome: store.PlainValue(b.x.now.UTC()), Guessed: true} })
	return now, err
}

// Seed returns random bytes that replay returns again.
func (b *Branch) Seed() (seed [32]byte, err error) {
	if err := b.Enter(); err != nil {
		return seed, err
	}
	defer b.x.mu.Unlock()
	var recorded []byte
	err = b.mark(&Request{Kind: durabletype.KindMark, Name: journal.Random, Anonymous: true}, &recorded,
		func() any { _, _ = rand.Read(seed[:]); return seed[:] }, func() Invention { return Invention{Guessed: true} })
	copy(seed[:], recorded)
	return seed, err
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
