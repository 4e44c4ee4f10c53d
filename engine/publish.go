package engine

import (
	"context"
	"errors"
	"sync"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/async"
)

// publisher keeps a claim's publications in order, by letting one be on its way at a time.
type publisher struct {
	// Unlike a mutex, a channel lets a test's fake clock move on while it is waited for.
	turn     chan struct{}
	makeTurn sync.Once
	// lastOffset is that of the run's newest stream item.
	lastOffset int
	// lost is the error of a write that may or may not have committed. lastOffset is then unknown, so nothing more is published.
	lost error
}

func (c *claim) Publish(record *store.Record, items []store.Publication) (interrupted bool, err error) {
	p := &c.publisher
	p.makeTurn.Do(func() { p.turn = make(chan struct{}, 1) })
	p.turn <- struct{}{}
	defer func() { <-p.turn }()
	if p.lost != nil {
		return false, p.lost
	}
	size, streamed := store.SizeOfAll(items), len(items) > 0 && items[0].Kind == store.PublishedStream
	var refusal *durabletype.Error
	put := func(t *transition.Txn, r *transition.Run) {
		if refusal = nil; streamed {
			refusal = appendToStream(t, r, items, p.lastOffset, size)
		} else {
			t.Batch.Publications = append(t.Batch.Publications, items...)
		}
	}
	if record == nil {
		p.lost = c.write(size, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) { put(t, r); return nil, nil })
	} else {
		success := record.Outcome
		interrupted, p.lost = c.appendWith(record, size, func(t *transition.Txn, r *transition.Run, write func(store.Outcome)) transition.Stage {
			if put(t, r); refusal == nil {
				write(success)
			} else {
				write(t.Failed(refusal))
			}
			return nil
		})
	}
	switch {
	case p.lost != nil:
	case refusal == nil && streamed:
		p.lastOffset += len(items)
	case refusal != nil && record == nil:
		return false, refusal
	}
	return interrupted, p.lost
}

// appendToStream numbers items from after an offset and stores them, unless the last try did.
func appendToStream(t *transition.Txn, r *transition.Run, items []store.Publication, after, size int) *durabletype.Error {
	if r.StreamItems > after {
		return nil
	}
	if r.StreamBytes+size > durabletype.MaxHistoryBytes {
		return durabletype.ErrTooLarge.Withf("a run's streams hold at most %d bytes", durabletype.MaxHistoryBytes)
	}
	for i := range items {
		items[i].Offset = after + 1 + i
	}
	r.StreamItems, r.StreamBytes = after+len(items), r.StreamBytes+size
	t.Touch(r)
	t.Notify(store.Notice{Kind: store.StreamGrew, ID: r.ID})
	t.Batch.Publications = append(t.Batch.Publications, items...)
	return nil
}

// LoadProgress decodes what an earlier attempt of ctx's step saved, and reports whether there was any.
func (e *Engine) LoadProgress(ctx context.Context, out any) (bool, error) {
	run, name, err := exec.ProgressOf(ctx)
	if name == "" {
		return false, err
	}
	// An outage must not become the step's failure.
	for attempt := 1; ; attempt++ {
		found, err := e.Inspector.Latest(ctx, run, store.PublishedProgress, name, out)
		if !errors.Is(err, durabletype.ErrUnavailable) || !async.Sleep(ctx, async.RetryDelay(attempt)) {
			return found, err
		}
	}
}
