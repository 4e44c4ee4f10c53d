package ops

import (
	"crypto/rand"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Now returns the store's time when this call was first made.
func Now(b *exec.Branch) (now time.Time, err error) {
	if err := b.Enter(); err != nil {
		return now, err
	}
	defer b.End()
	err = b.Mark(&exec.Request{Kind: durabletype.KindMark, Name: "now", Anonymous: true}, &now, func() any {
		b.ReadClock()
		return b.Clock().UTC()
	}, func() exec.Invention {
		return exec.Invention{Outcome: store.PlainValue(b.Clock().UTC()), Guessed: true}
	})
	return now, err
}

// Seed returns random bytes that replay returns again.
func Seed(b *exec.Branch) (seed [32]byte, err error) {
	if err := b.Enter(); err != nil {
		return seed, err
	}
	defer b.End()
	var recorded []byte
	err = b.Mark(&exec.Request{Kind: durabletype.KindMark, Name: journal.Random, Anonymous: true}, &recorded,
		func() any { _, _ = rand.Read(seed[:]); return seed[:] }, func() exec.Invention { return exec.Invention{Guessed: true} })
	copy(seed[:], recorded)
	return seed, err
}
