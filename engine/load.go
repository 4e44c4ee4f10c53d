package engine

import (
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/parked"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/async"
)

// lightBytes is the most that a claim's own transaction reads of a run's input, of its journal, and of its messages.
// Slots bound how many such runs a worker holds. A larger one is read later, once the worker has room for it.
const lightBytes = 1 << 20

// load is what a claim reads for its execution.
type load struct {
	afterRecord, afterMessage int
	// lookup is nil if the execution comes from the cache.
	lookup *store.Lookup
	unread *store.Unread
	// messageBytes is roughly the size of the messages that follow afterMessage.
	messageBytes int
}

// loadOf returns what a run needs, given its execution in the cache, if it has one.
func loadOf(run *store.Row, cached *parked.Entry, hasJournal bool) (l load) {
	if l.messageBytes = run.InboxBytes; cached != nil {
		l.afterRecord, l.afterMessage = cached.Execution.LastRead()
		l.messageBytes, hasJournal = l.messageBytes-cached.InboxBytes, !cached.LastToOwn(run)
	} else if l.lookup, l.unread = (&store.Lookup{Ref: store.Ref{ID: run.ID}, WithInput: true}), run.Unread; l.unread != nil {
		l.afterMessage, l.messageBytes = l.unread.Through, l.messageBytes-l.unread.Bytes
	}
	if !hasJournal {
		l.afterRecord = store.Skip
	}
	return l
}

// read has update filled in by the end of the transaction, but for any part of over maxBytes, unless that is zero.
func (l *load) read(t *transition.Txn, r *transition.Run, update *host.Update, maxBytes int) {
	afterMessage := l.afterMessage
	if maxBytes > 0 && l.messageBytes > maxBytes {
		afterMessage = store.Skip
	}
	if l.lookup != nil {
		l.lookup.MaxInput, t.Batch.Lookups = maxBytes, append(t.Batch.Lookups, l.lookup)
	}
	readUpdate(t, r, update, l.afterRecord, afterMessage)
	update.Unread, update.History.MaxRecordBytes = l.unread, maxBytes
}

// loadRest reads what the claim has left out, once there is room for it, which it keeps until leave is called.
func (c *claim) loadRest() (leave func(), err error) {
	w, size := c.worker, c.claimed.History.RecordBytesLeftOut
	if c.load.lookup != nil {
		size += c.load.lookup.InputBytesLeftOut
	}
	if size == 0 && c.load.messageBytes <= lightBytes {
		return func() {}, nil
	}
	size += c.load.messageBytes
	share := int64(min(size, w.options.MaxLoadedBytes-w.options.MaxLoadedBytes/4)) // Even the largest leaves room for others.
	if w.loaded.Acquire(w.keeping, share) != nil {
		return func() {}, &host.Ending{Release: true}
	}
	defer context.AfterFunc(w.keeping, c.end)()
	var update host.Update
	if err = c.write(size, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		c.load.read(t, r, &update, 0)
		return nil, nil
	}); err == nil {
		c.claimed = update
	}
	return func() { w.loaded.Release(share) }, err
}

// ReadSignals takes no lock: signals don't change within a round, and a claim that has lost its run can record nothing.
func (c *claim) ReadSignals(page *store.SignalPage) error {
	w := c.worker
	for attempt := 1; ; attempt++ {
		err := c.shelved.Read(w.keeping, w.engine.Runner, &c.claimed.Row, page)
		if !errors.Is(err, durabletype.ErrUnavailable) || !async.Sleep(w.keeping, async.RetryDelay(attempt)) {
			return giveUp(err)
		}
	}
}
