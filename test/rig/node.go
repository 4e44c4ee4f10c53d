package rig

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/faulty"
)

// Node is a client that stands for one process.
type Node struct {
	*durable.Client
	// Link has its store with no fault, and the faults that a test can put before that.
	*faulty.Link
	// ID is its executor's, if it has a worker.
	ID string
	// Runner returns a runner of transitions on the node's link to the store, for a test to sweep with.
	Runner func() *transition.Runner
}

// Hook sees a transaction's batches. Its error is the transaction's.
type Hook = faulty.Hook

// ErrCut is what a node's store answers while it is cut off.
var ErrCut = faulty.ErrCut

// DeclareDead does to a cut-off node what a sweep does after dead-after.
func (n *Node) DeclareDead() {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	_ = n.Link.DeclareDead(ctx, n.ID)
}

// Crash is kill -9: the node writes nothing more, and other nodes take it for dead.
func (n *Node) Crash() {
	n.CutOff(true)
	n.DeclareDead()
	go n.stopNow()
}

func (n *Node) stopNow() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	n.Stop(ctx)
}

// Records lists the records that batches append.
func Records(batches []*store.Batch) []*store.Record { return faulty.Records(batches) }

// Saves reports whether batches give any run a status.
func Saves(batches []*store.Batch, status durable.Status) bool {
	for _, batch := range batches {
		if status == durable.Completed && len(batch.Completions) > 0 {
			return true
		}
		for _, save := range batch.Saves {
			if save.Status == status {
				return true
			}
		}
	}
	return false
}

// Writes reports whether batches change anything.
func Writes(batches []*store.Batch) bool {
	for _, b := range batches {
		if len(b.Inserts)+len(b.Appends)+len(b.Completions)+len(b.Handovers)+len(b.Saves)+len(b.Publications)+len(b.ScheduleSaves) > 0 {
			return true
		}
	}
	return false
}
