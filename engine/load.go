package engine

import (
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/room"
	"github.com/datalayer/datalayer-durable/engine/parked"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/async"
)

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

// findRoom returns the room for a locked run that is known to be large, before it is claimed. One for which there is none stays queued:
// in its place if its queue keeps an exact order, and otherwise postponed.
func (w *Worker) findRoom(t *transition.Txn, r *transition.Run) (_ room.Share, found bool) {
	share, size := w.room.Share(r.ID), r.LoadBytes
	if !r.HasPast() {
		if l := loadOf(&r.Row, nil, false); size > 0 || l.messageBytes > store.LightBytes {
			size += l.messageBytes
		}
	}
	if found = share.Grow(size); !found && !r.NeedsAdmission {
		t.AwaitRoom(r, w.room.Pause(r.ID, t.Now.Sub(r.QueuedAt)))
	}
	return share, found
}

// loadRest reads what an update has left out for its size. If the worker has no room for that, it gives the run up.
func (c *claim) loadRest(l *load, update *host.Update) error {
	size := update.History.RecordBytesLeftOut
	if l.lookup != nil {
		size += l.lookup.InputBytesLeftOut
	}
	if size == 0 && l.messageBytes <= store.LightBytes {
		return nil
	}
	if size += l.messageBytes; !c.share.Grow(size) {
		c.lackedBytes = size
		return &host.Ending{Release: true}
	}
	defer context.AfterFunc(c.worker.keeping, c.end)()
	var whole host.Update
	err := c.write(size, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		l.read(t, r, &whole, 0)
		return nil, nil
	})
	if err == nil {
		*update = whole
	}
	return err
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
