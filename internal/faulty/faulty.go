// Package faulty stands between a client and its store, so that a test can cut the one off from the other.
package faulty

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Link is one client's way to its store. The zero value has no fault.
type Link struct {
	// Store is the store itself, once Wrap has been called.
	Store store.Store

	cutOff, mute          atomic.Bool
	before, during, after atomic.Pointer[Hook]
	// writing is held shared by each transaction, so that a crash can wait for those in flight.
	writing sync.RWMutex
}

// Hook sees a transaction's batches. Its error is the transaction's.
type Hook func(batches []*store.Batch) error

// ErrCut is what the store answers while the link is cut off.
var ErrCut = errors.New("the test cut the connection")

// Wrap is the client's wiring.Parts.Wrap.
func (l *Link) Wrap(s store.Store) store.Store {
	l.Store = s
	return faultyStore{s, l}
}

// Before calls hook with the first batch of each transaction, before the store has it.
func (l *Link) Before(hook Hook) { l.before.Store(&hook) }

// During calls hook before each later batch, while the transaction holds its locks. Its error is ignored.
func (l *Link) During(hook Hook) { l.during.Store(&hook) }

// After calls hook once each transaction has committed. An error is a lost acknowledgement.
func (l *Link) After(hook Hook) { l.after.Store(&hook) }

// CutOff has the store refuse the client's transactions and heartbeats, or accept them again.
func (l *Link) CutOff(cut bool) { l.cutOff.Store(cut) }

// Mute has the client hear no notices, or hear them again.
func (l *Link) Mute(mute bool) { l.mute.Store(mute) }

// DeclareDead removes a cut-off executor's heartbeat, once its transactions in flight are over.
func (l *Link) DeclareDead(ctx context.Context, executor string) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.Store.Leave(ctx, executor)
}

// Records lists the records that batches append.
func Records(batches []*store.Batch) (records []*store.Record) {
	for _, batch := range batches {
		for _, entry := range batch.Appends {
			records = append(records, entry.Record)
		}
	}
	return records
}

type faultyStore struct {
	store.Store
	link *Link
}

func (s faultyStore) Begin() store.Tx { return &faultyTx{Tx: s.Store.Begin(), link: s.link} }

func (s faultyStore) Listen(ctx context.Context, report func([]store.Notice)) {
	s.Store.Listen(ctx, func(notices []store.Notice) {
		if !s.link.mute.Load() {
			report(notices)
		}
	})
}

func (s faultyStore) unlessCut(call func() error) error {
	s.link.writing.RLock()
	defer s.link.writing.RUnlock()
	if s.link.cutOff.Load() {
		return ErrCut
	}
	return call()
}

func (s faultyStore) Beat(ctx context.Context, x durabletype.Executor) error {
	return s.unlessCut(func() error { return s.Store.Beat(ctx, x) })
}

func (s faultyStore) Leave(ctx context.Context, id string) error {
	return s.unlessCut(func() error { return s.Store.Leave(ctx, id) })
}

func (s faultyStore) RemoveSilent(ctx context.Context, patience time.Duration) (names []string, err error) {
	err = s.unlessCut(func() (err error) {
		names, err = s.Store.RemoveSilent(ctx, patience)
		return err
	})
	return names, err
}

func (s faultyStore) QueuesToAdmit(ctx context.Context) (queues []string, err error) {
	err = s.unlessCut(func() (err error) {
		queues, err = s.Store.QueuesToAdmit(ctx)
		return err
	})
	return queues, err
}

// faultyTx fails only before its first batch or after its commit, since the memory store can't roll back.
type faultyTx struct {
	store.Tx
	link    *Link
	batches []*store.Batch
}

func (t *faultyTx) Exchange(ctx context.Context, batch *store.Batch, last bool) error {
	l := t.link
	if t.batches = append(t.batches, batch); len(t.batches) == 1 {
		if err := t.call(&l.before); err != nil {
			return err
		}
		if l.writing.RLock(); l.cutOff.Load() {
			l.writing.RUnlock()
			return ErrCut
		}
	} else {
		_ = t.call(&l.during)
	}
	err := t.Tx.Exchange(ctx, batch, last)
	if err != nil || last {
		l.writing.RUnlock()
	}
	if err == nil && last {
		return t.call(&l.after)
	}
	return err
}

func (t *faultyTx) call(slot *atomic.Pointer[Hook]) error {
	if hook := slot.Load(); hook != nil && *hook != nil {
		return (*hook)(t.batches)
	}
	return nil
}
