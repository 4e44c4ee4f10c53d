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
	// crowd is how many requests must wait before a wide committer opens its second transaction.
	crowd    = 128
	maxAlone = 2
	// A transaction that times out may have had a silent connection. After so many, one of its writes is taken to be slow.
	timeoutsToBlame = 2
	// A write that meets a held lock is often rejected a few times. After so many attempts it is logged.
	attemptsToLog = 40
)

// Options configure a [Committer].
type Options[T any] struct {
	// Flush does a group's work in one transaction, and leaves each request's own error in its Err.
	// Its error is the transaction's: [store.ErrRejected] blames one of the group, and any other is an outage.
	Flush func(ctx context.Context, group []*Request[T]) error
	// Timeout is how long a transaction may take before it is tried again.
	Timeout time.Duration
	// Wide lets a crowd of requests have a second transaction in flight, so that the database works on
	// one while the other waits for the disk or for this process.
	Wide bool
	// RetryIn, if set, is the committer that takes the requests which must be tried again.
	RetryIn *Committer[T]
	Outages *outage.Log
}

// Committer commits requests in groups, one group at a time.
type Committer[T any] struct {
	options Options[T]
	life    context.Context
	loops   sync.WaitGroup
	// alone bounds the connections that requests outside the group use. slow keeps one of them from those that have timed out.
	alone, slow chan struct{}

	mu               sync.Mutex
	pending          []*Request[T]
	closed           bool
	arrived, crowded chan struct{}
}

// NewCommitter returns a committer that works until life ends.
func NewCommitter[T any](life context.Context, options Options[T]) *Committer[T] {
	c := &Committer[T]{
		options: options, life: life,
		alone: make(chan struct{}, maxAlone), slow: make(chan struct{}, maxAlone-1),
		arrived: make(chan struct{}, 1), crowded: make(chan struct{}, 1),
	}
	c.loops.Go(func() { c.loop(1, c.arrived) })
	if options.Wide {
		c.loops.Go(func() { c.loop(crowd, c.crowded) })
	}
	return c
}

// Wait returns once the committer has stopped.
func (c *Committer[T]) Wait() { c.loops.Wait() }

// Do returns when the request has committed or been given up, and will not be flushed again.
// ctx is heeded only between attempts.
func (c *Committer[T]) Do(ctx context.Context, r *Request[T]) error {
	c.submit(r.begin(ctx))
	<-r.done
	return r.Err
}

// Call is Do that returns as soon as ctx ends. The request may then still be in a transaction,
// so what its work writes to must not be read.
func (c *Committer[T]) Call(ctx context.Context, r *Request[T]) error {
	c.submit(r.begin(ctx))
	select {
	case <-r.done:
		return r.Err
	case <-ctx.Done():
		return r.unavailable()
	}
}

func (c *Committer[T]) submit(r *Request[T]) {
	if r.Alone = r.Alone || r.Size > maxGroupBytes; r.Alone {
		go c.flushAlone([]*Request[T]{r})
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		r.finish(ErrClosed)
		return
	}
	c.pending = append(c.pending, r)
	if len(c.pending) == 1 {
		async.Offer(c.arrived, struct{}{})
	} else if len(c.pending) == crowd {
		async.Offer(c.crowded, struct{}{})
	}
}

func (c *Committer[T]) loop(least int, enough chan struct{}) {
	for failures := 0; ; {
		group := c.take(least, enough)
		if len(group) == 0 {
			return
		}
		if c.flush(group) {
			failures = 0
			continue
		}
		failures++
		async.Sleep(c.life, async.RetryDelay(failures))
		c.mu.Lock()
		c.pending = append(group, c.pending...)
		async.Offer(c.arrived, struct{}{})
		c.mu.Unlock()
	}
}

// take waits for the least number of requests and returns as many as one transaction should hold, or none once stopped.
func (c *Committer[T]) take(least int, enough chan struct{}) []*Request[T] {
	for {
		c.mu.Lock()
		c.closed = c.life.Err() != nil
		group := make([]*Request[T], 0, min(len(c.pending), maxGroupRequests))
		taken, bytes := 0, 0
		for _, r := range c.pending {
			if !c.closed && (len(c.pending) < least || len(group) == maxGroupRequests || bytes > maxGroupBytes) {
				break
			}
			taken++
			if !c.abandon(r) {
				group = append(group, r)
				bytes += r.Size
			}
		}
		c.pending = slices.Delete(c.pending, 0, taken)
		if len(c.pending) > 0 && taken > 0 {
			async.Offer(c.arrived, struct{}{})
		}
		closed := c.closed
		c.mu.Unlock()
		if len(group) > 0 || closed {
			return group
		}
		select {
		case <-enough:
		case <-c.life.Done():
		}
	}
}

// abandon finishes a request that nobody waits for any more.
func (c *Committer[T]) abandon(r *Request[T]) bool {
	switch {
	case c.life.Err() != nil:
		r.finish(ErrClosed)
	case r.ctx.Err() != nil:
		r.finish(r.unavailable())
	default:
		return false
	}
	return true
}

// flush runs one transaction. It returns false, leaving the group to the caller, if the store is away.
func (c *Committer[T]) flush(group []*Request[T]) bool {
	first, timeout := group[0], c.options.Timeout
	if first.Alone {
		timeout <<= min(first.timeouts, 3) // A large write or history may need longer than a healthy flush does.
	}
	ctx, cancel := context.WithTimeout(c.life, timeout)
	defer cancel()
	err := c.options.Flush(ctx, group)
	for _, r := range group {
		if obstacle := cmp.Or(err, r.Err); obstacle != nil {
			r.obstacle.Store(new(obstacle))
		}
		if err != nil && ctx.Err() != nil {
			r.timeouts++
		}
	}
	toBlame := errors.Is(err, store.ErrRejected) || ctx.Err() != nil && first.timeouts >= timeoutsToBlame
	if err != nil && (!errors.Is(err, store.ErrRejected) || first.attempts >= attemptsToLog) {
		c.options.Outages.Note(c.life, activity(first), err)
	}
	switch {
	case err == nil:
		c.options.Outages.Clear(activity(first))
		for _, r := range group {
			if errors.Is(r.Err, ErrBusy) {
				c.retryLater(r)
			} else {
				r.finish(r.Err)
			}
		}
	case !toBlame:
		return false
	case len(group) == 1:
		first.Alone = true
		c.retryLater(first)
	default:
		// Halving finds the write to blame without holding up what arrives meanwhile.
		go c.flushAlone(group[:len(group)/2])
		go c.flushAlone(group[len(group)/2:])
	}
	return true
}

// activity names a request in the log, so that the success of others doesn't pass for that of one which is set apart.
func activity[T any](r *Request[T]) string {
	if r.Alone {
		return "write alone"
	}
	return "write"
}

func (c *Committer[T]) flushAlone(group []*Request[T]) {
	if group[0].Alone && group[0].timeouts > 0 {
		c.slow <- struct{}{}
		defer func() { <-c.slow }()
	}
	queuedAt := time.Now()
	c.alone <- struct{}{}
	defer func() { <-c.alone }()
	group = slices.DeleteFunc(slices.Clone(group), func(r *Request[T]) bool { return c.abandon(r) || r.shed(time.Since(queuedAt)) })
	if len(group) > 0 && !c.flush(group) {
		for _, r := range group {
			c.retryLater(r)
		}
	}
}

func (c *Committer[T]) retryLater(r *Request[T]) {
	r.attempts++
	// A busy run's lock is free only for moments, so the first tries come close together.
	time.AfterFunc(async.RetryDelay(r.attempts/4), func() { cmp.Or(c.options.RetryIn, c).submit(r) })
}
