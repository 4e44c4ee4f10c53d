package orchestration

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
)

// joinTextFor is how long fragments of text are gathered into one event, so that a token is not a write to Solr.
const joinTextFor = 250 * time.Millisecond

// observer records in the store what an adapter sees. It implements worker.Observer.
type observer struct {
	*attempt
	*approvals
	link *worker.Link

	// named is closed once handle is set and recorded.
	named  chan struct{}
	handle worker.Handle

	// mu keeps events in the order they were observed.
	mu       sync.Mutex
	text     strings.Builder
	textData execution.Data
}

func newObserver(a *attempt, link *worker.Link, handle worker.Handle) *observer {
	o := &observer{attempt: a, approvals: newApprovals(), link: link, named: make(chan struct{}), handle: handle}
	if handle != (worker.Handle{}) {
		close(o.named)
	}
	return o
}

// inOrder runs record after the text that was said before it has been stored.
func (o *observer) inOrder(ctx context.Context, record func() error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.storeText(ctx); err != nil {
		return err
	}
	return record()
}

func (o *observer) flush(ctx context.Context) error {
	if !o.mu.TryLock() {
		return nil // whoever holds it is storing, and the commands must not wait for that
	}
	defer o.mu.Unlock()
	// A token may be streamed in pieces, across flushes.
	text := o.redact(o.text.String())
	cut := len(text) - o.link.Pending(text)
	o.text.Reset()
	o.text.WriteString(text[:cut])
	defer o.text.WriteString(text[cut:])
	return o.storeText(ctx)
}

func (o *observer) storeText(ctx context.Context) error {
	if o.text.Len() == 0 {
		return nil
	}
	text := o.redact(o.text.String())
	o.text.Reset()
	return o.note(ctx, execution.Progress, text, o.textData)
}

// redact catches a token that was split between fragments.
func (o *observer) redact(text string) string { return string(o.link.Redact([]byte(text))) }

func (o *observer) Received(ctx context.Context, handle worker.Handle) error {
	if err := o.record.Learn(ctx, o.number, handle.TaskID, handle.SessionID); err != nil {
		return err
	}
	o.handle = handle
	defer close(o.named)
	return o.reach(ctx, execution.MilestoneReceived, "")
}

func (o *observer) Working(ctx context.Context) error {
	return o.inOrder(ctx, func() error {
		moved, err := o.try(ctx, store.Change{Attempt: o.number}, execution.Start, execution.Resume)
		if err != nil || !moved {
			return err
		}
		acks, err := o.record.Acknowledgements(ctx)
		if err != nil || store.Reached(acks, o.id, execution.MilestoneStarted) {
			return err
		}
		return o.reach(ctx, execution.MilestoneStarted, "")
	})
}

func (o *observer) Waiting(ctx context.Context, message string) error {
	if o.execution().Status == execution.Waiting {
		return nil
	}
	if err := o.Working(ctx); err != nil {
		return err
	}
	_, err := o.try(ctx, store.Change{Attempt: o.number, Message: message}, execution.Wait)
	return err
}

func (o *observer) Said(ctx context.Context, text string, data execution.Data) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !maps.Equal(data, o.textData) || o.text.Len() > worker.MaxMessageBytes/8 {
		if err := o.storeText(ctx); err != nil {
			return err
		}
	}
	o.text.WriteString(text)
	o.textData = data
	return nil
}

func (o *observer) Progressed(ctx context.Context, message string, data execution.Data) error {
	return o.inOrder(ctx, func() error { return o.note(ctx, execution.Progress, message, data) })
}

func (o *observer) Troubled(ctx context.Context, fault *execution.Error) error {
	return o.inOrder(ctx, func() error { return o.noteFault(ctx, fault, nil) })
}

func (o *observer) Produced(ctx context.Context, output worker.Output) error {
	output.Body = o.redact(output.Body)
	return o.inOrder(ctx, func() error { return o.keep(ctx, output) })
}
