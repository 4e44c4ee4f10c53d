// Package commit is group commit: the writes that arrive while one transaction is in flight share the next.
// There is no timer, so a lone write waits for nothing.
package commit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/async"
	"github.com/datalayer/datalayer-durable/internal/outage"
)

const (
	maxGroupRequests = 2000
	maxGroupBytes    = 8 << 20
	// crowd is how many requests must wait before a wide lane opens its second transaction.
	crowd    = 128
	maxAlone = 2
)

// Options configure a [Lane].
type Options[T any] struct {
	// Flush does a group's work in one transaction, and leaves each request's own error in its Err.
	// Its error is the transaction's: [store.ErrRejected] blames one of the group, and any other is an outage.
	Flush func(ctx context.Context, group []*Request[T]) error
	// Timeout is how long a transaction may take before it is tried again.
	Timeout time.Duration
	// Wide lets a crowd of requests have a second transaction in flight, so that the database works on
	// one while the other waits for the disk or for this process.
	Wide bool
	// RetryIn, if set, is the lane that takes the requests which must be tried again.
	RetryIn *Lane[T]
	Outages *outage.Log
}

// Lane commits requests in groups, one group at a time.
type Lane[T any] struct {
	options Options[T]
	life    context.Context
	loops   sync.WaitGroup
	// alone bounds the connections that requests outside the group use.
	alone chan struct{}

	mu               sync.Mutex
	pending          []*Request[T]
	closed           bool
	arrived, crowded chan struct{}
}

// NewLane returns a lane that works until life ends.
func NewLane[T any](life context.Context, options Options[T]) *Lane[T] {
	l := &Lane[T]{
		options: options, life: life,
		alone: make(chan struct{}, maxAlone), arrived: make(chan struct{}, 1), crowded: make(chan struct{}, 1),
	}
	l.loops.Go(func() { l.loop(1, l.arrived) })
	if options.Wide {
		l.loops.Go(func() { l.loop(crowd, l.crowded) })
	}
	return l
}

// Wait returns once the lane has stopped.
func (l *Lane[T]) Wait() { l.loops.Wait() }

// Do returns when the request has committed or been given up, and will not be flushed again.
// ctx is heeded only between attempts.
func (l *Lane[T]) Do(ctx context.Context, r *Request[T]) error {
	l.submit(r.begin(ctx))
	<-r.done
	return r.Err
}

// Call is Do that returns as soon as ctx ends. The request may then still be in a transaction,
// so what its work writes to must not be read.
func (l *Lane[T]) Call(ctx context.Context, r *Request[T]) error {
	l.submit(r.begin(ctx))
	select {
	case <-r.done:
		return r.Err
	case <-ctx.Done():
		return r.unavailable()
	}
}

func (l *Lane[T]) submit(r *Request[T]) {
	if r.Alone {
		go l.flushAlone([]*Request[T]{r})
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		r.finish(ErrClosed)
		return
	}
	l.pending = append(l.pending, r)
	if len(l.pending) == 1 {
		async.Offer(l.arrived, struct{}{})
	} else if len(l.pending) == crowd {
		async.Offer(l.crowded, struct{}{})
	}
}

func (l *Lane[T]) loop(least int, enough chan struct{}) {
	for failures := 0; ; {
		group := l.take(least, enough)
		if len(group) == 0 {
			return
		}
		if l.flush(group) {
			failures = 0
			continue
		}
		failures++
		async.Sleep(l.life, async.RetryDelay(failures))
		l.mu.Lock()
		l.pending = append(group, l.pending...)
		async.Offer(l.arrived, struct{}{})
		l.mu.Unlock()
	}
}

// take waits for the least number of requests and returns as many as one transaction should hold, or none once stopped.
func (l *Lane[T]) take(least int, enough chan struct{}) []*Request[T] {
	for {
		l.mu.Lock()
		l.closed = l.life.Err() != nil
		group := make([]*Request[T], 0, min(len(l.pending), maxGroupRequests))
		taken, bytes := 0, 0
		for _, r := range l.pending {
			if !l.closed && (len(l.pending) < least || len(group) == maxGroupRequests || bytes > maxGroupBytes) {
				break
			}
			taken++
			if !l.abandon(r) {
				group = append(group, r)
				bytes += r.Size
			}
		}
		l.pending = slices.Delete(l.pending, 0, taken)
		if len(l.pending) > 0 && taken > 0 {
			async.Offer(l.arrived, struct{}{})
		}
		closed := l.closed
		l.mu.Unlock()
		if len(group) > 0 || closed {
			return group
		}
		select {
		case <-enough:
		case <-l.life.Done():
		}
	}
}

// abandon finishes a request that nobody waits for any more.
func (l *Lane[T]) abandon(r *Request[T]) bool {
	switch {
	case l.life.Err() != nil:
		r.finish(ErrClosed)
	case r.ctx.Err() != nil:
		r.finish(r.unavailable())
	default:
		return false
	}
	return true
}

// flush runs one transaction. It returns false, leaving the group to the caller, if the store is away.
func (l *Lane[T]) flush(group []*Request[T]) bool {
	// A large history may need longer than a healthy flush does.
	ctx, cancel := context.WithTimeout(l.life, l.options.Timeout<<min(group[0].timeouts, 3))
	defer cancel()
	err := l.options.Flush(ctx, group)
	for _, r := range group {
		if obstacle := cmp.Or(err, r.Err); obstacle != nil {
			r.obstacle.Store(new(obstacle))
		}
	}
	switch {
	case err == nil:
		l.options.Outages.Clear("write")
		for _, r := range group {
			if errors.Is(r.Err, ErrBusy) {
				l.retryLater(r)
			} else {
				r.finish(r.Err)
			}
		}
	case !errors.Is(err, store.ErrRejected):
		l.options.Outages.Note(l.life, "write", err)
		if ctx.Err() != nil {
			group[0].timeouts++
		}
		return false
	case len(group) == 1:
		group[0].Alone = true
		l.retryLater(group[0])
	default:
		// Halving finds the write to blame without holding up what arrives meanwhile.
		go l.flushAlone(group[:len(group)/2])
		go l.flushAlone(group[len(group)/2:])
	}
	return true
}

func (l *Lane[T]) flushAlone(group []*Request[T]) {
	l.alone <- struct{}{}
	defer func() { <-l.alone }()
	group = slices.DeleteFunc(slices.Clone(group), l.abandon)
	if len(group) > 0 && !l.flush(group) {
		for _, r := range group {
			l.retryLater(r)
		}
	}
}

func (l *Lane[T]) retryLater(r *Request[T]) {
	r.attempts++
	// A busy run's lock is free only for moments, so the first tries come close together.
	time.AfterFunc(async.RetryDelay(r.attempts/4), func() { cmp.Or(l.options.RetryIn, l).submit(r) })
}
