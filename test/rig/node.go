package rig

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/internal/seam"
)

// Node is a client that stands for one process.
type Node struct {
	*durable.Client
	// ID is its executor's, if it has a worker.
	ID     string
	Engine *engine.Engine
	// Store is its store, with no fault.
	Store seam.Store

	cutOff, mute atomic.Bool
	before       atomic.Pointer[Hook]
	after        atomic.Pointer[Hook]
	// writing is held shared by each transaction, so that a crash can wait for those in flight.
	writing sync.RWMutex
}

// Hook sees a transaction's batches. Its error is the transaction's.
type Hook func(batches []*engine.Batch) error

// ErrCut is what a node's store answers while it is cut off.
var ErrCut = errors.New("the test cut the connection")

// Before calls hook with the first batch of each transaction, before the store has it.
func (n *Node) Before(hook Hook) { n.before.Store(&hook) }

// After calls hook once each transaction has committed. An error is a lost acknowledgement.
func (n *Node) After(hook Hook) { n.after.Store(&hook) }

// CutOff has the store refuse the node's transactions and heartbeats, or accept them again.
func (n *Node) CutOff(cut bool) { n.cutOff.Store(cut) }

// Mute has the node hear no notices, or hear them again.
func (n *Node) Mute(mute bool) { n.mute.Store(mute) }

// Bury does to a cut-off node what a sweep does after dead-after.
func (n *Node) Bury() {
	n.writing.Lock()
	defer n.writing.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	_ = n.Store.Leave(ctx, n.ID)
}

// Crash is kill -9: the node writes nothing more, and other nodes take it for dead.
func (n *Node) Crash() {
	n.CutOff(true)
	n.Bury()
	go n.stopNow()
}

func (n *Node) stopNow() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	n.Stop(ctx)
}

// Records lists the records that batches append.
func Records(batches []*engine.Batch) (records []*engine.Record) {
	for _, batch := range batches {
		for _, entry := range batch.Appends {
			records = append(records, entry.Record)
		}
	}
	return records
}

// Saves reports whether batches give any run a status.
func Saves(batches []*engine.Batch, status durable.Status) bool {
	for _, batch := range batches {
		for _, save := range batch.Saves {
			if save.Status == status {
				return true
			}
		}
	}
	return false
}

// Writes reports whether batches change anything.
func Writes(batches []*engine.Batch) bool {
	for _, b := range batches {
		if len(b.Inserts)+len(b.Appends)+len(b.Saves)+len(b.Posts)+len(b.ScheduleSaves) > 0 {
			return true
		}
	}
	return false
}

type faultyStore struct {
	seam.Store
	node *Node
}

func (s faultyStore) Begin() engine.Tx { return &faultyTx{Tx: s.Store.Begin(), node: s.node} }

func (s faultyStore) Listen(ctx context.Context, report func([]engine.Topic)) {
	s.Store.Listen(ctx, func(topics []engine.Topic) {
		if !s.node.mute.Load() {
			report(topics)
		}
	})
}

func (s faultyStore) unlessCut(call func() error) error {
	s.node.writing.RLock()
	defer s.node.writing.RUnlock()
	if s.node.cutOff.Load() {
		return ErrCut
	}
	return call()
}

func (s faultyStore) Beat(ctx context.Context, x engine.Executor) error {
	return s.unlessCut(func() error { return s.Store.Beat(ctx, x) })
}

func (s faultyStore) Leave(ctx context.Context, id string) error {
	return s.unlessCut(func() error { return s.Store.Leave(ctx, id) })
}

func (s faultyStore) Bury(ctx context.Context, patience time.Duration) (names []string, err error) {
	err = s.unlessCut(func() (err error) {
		names, err = s.Store.Bury(ctx, patience)
		return err
	})
	return names, err
}

// faultyTx fails only before its first batch or after its commit, since the memory store can't roll back.
type faultyTx struct {
	engine.Tx
	node    *Node
	batches []*engine.Batch
}

func (t *faultyTx) Exchange(ctx context.Context, batch *engine.Batch, last bool) error {
	n := t.node
	if t.batches = append(t.batches, batch); len(t.batches) == 1 {
		if err := t.call(&n.before); err != nil {
			return err
		}
		if n.writing.RLock(); n.cutOff.Load() {
			n.writing.RUnlock()
			return ErrCut
		}
	}
	err := t.Tx.Exchange(ctx, batch, last)
	if err != nil || last {
		n.writing.RUnlock()
	}
	if err == nil && last {
		return t.call(&n.after)
	}
	return err
}

func (t *faultyTx) call(slot *atomic.Pointer[Hook]) error {
	if hook := slot.Load(); hook != nil && *hook != nil {
		return (*hook)(t.batches)
	}
	return nil
}
