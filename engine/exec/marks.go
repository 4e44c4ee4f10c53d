package exec

import (
	"crypto/rand"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// mark decodes into out a value that is produced once, and recorded. A cancel doesn't stop it.
func (b *Branch) mark(name string, out any, produce func() any) error {
	done := b.operate(durabletype.KindMark, name, func(key durabletype.Key, _ *journal.Operation) {
		b.record(&store.Record{Key: key, Phase: store.PhaseDone, Outcome: store.PlainValue(produce())})
	})
	return b.open(done.Key, done.Outcome, out)
}

// Now returns the store's time when this call was first made.
func (b *Branch) Now() (now time.Time, err error) {
	if err := b.enter(); err != nil {
		return now, err
	}
	defer b.x.mu.Unlock()
	err = b.mark("now", &now, func() any {
		b.x.refresh(Change{})
		b.exitIfDead()
		return b.x.now.UTC()
	})
	return now, err
}

// Seed returns random bytes that replay returns again.
func (b *Branch) Seed() (seed [32]byte, err error) {
	if err := b.enter(); err != nil {
		return seed, err
	}
	defer b.x.mu.Unlock()
	var recorded []byte
	err = b.mark("random", &recorded, func() any { _, _ = rand.Read(seed[:]); return seed[:] })
	copy(seed[:], recorded)
	return seed, err
}

const patchPrefix = "patch:"

// IsPatch reports whether the operation is a call of [Branch.Patched], which later code may drop.
func IsPatch(k durabletype.Key) bool {
	return k.Kind == durabletype.KindMark && strings.HasPrefix(k.Name, patchPrefix)
}

// Patched is false if code without this call had already gone past it, and true otherwise.
// A branch's first answer for a name holds for the rest of it.
func (b *Branch) Patched(name string) (bool, error) {
	if err := b.begin("the patch's name", name, nil); err != nil {
		return false, err
	}
	defer b.x.mu.Unlock()
	patched, known := b.patches[name]
	if known {
		return patched, nil
	}
	err := b.mark(patchPrefix+name, &patched, func() any { return !b.continues() })
	if b.patches == nil {
		b.patches = map[string]bool{}
	}
	b.patches[name] = patched
	return patched, err
}

// Settle returns the run's cancellation if it has one, and otherwise has cancels refused from now on.
// Neither can be undone, so it needs no record.
func (b *Branch) Settle() error {
	if err := b.enter(); err != nil {
		return err
	}
	x := b.x
	defer x.mu.Unlock()
	if x.cancel == nil && !x.settled {
		x.refresh(Change{Settle: true})
		b.exitIfDead()
	}
	if x.cancel != nil {
		x.cancelShown = true
		return new(*x.cancel)
	}
	return nil
}
