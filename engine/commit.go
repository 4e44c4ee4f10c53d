package engine

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

const (
	maxFlushTransitions = 2000
	maxFlushBytes       = 8 << 20
	crowd               = 128
	maxApart            = 2
	maxRetryDelay       = 250 * time.Millisecond
)

var errClosed = durabletype.ErrUnavailable.Withf("the client is stopped")

// transition is one caller's change, on its way through a committer.
type transition struct {
	// ctx is heeded between attempts only.
	ctx   context.Context
	first stage
	// entry stands in for first when all there is to do is append it. Most transitions are of this kind.
	entry *Append
	// size is roughly how many bytes it writes.
	size int
	// apart transitions get a transaction of their own.
	apart bool

	next     stage
	err      error
	attempts int
	timeouts int
	// obstacle is why the latest attempt failed.
	obstacle atomic.Pointer[error]
	done     chan struct{}
}

func newTransition(size int, first stage) *transition {
	return &transition{first: first, size: size, done: make(chan struct{}, 1)}
}

// finish hands the transition back to its caller, who may reuse it at once.
func (tr *transition) finish(err error) {
	tr.err = err
	tr.done <- struct{}{}
}

// unavailable explains why a transition was given up.
func (tr *transition) unavailable(cause error) error {
	if obstacle := tr.obstacle.Load(); obstacle != nil {
		cause = *obstacle
	}
	return unavailable(tr.ctx, cause)
}

// unavailable reports a store's failure, and also the caller's own cancel if that was the cause.
func unavailable(ctx context.Context, cause error) error {
	err := durabletype.ErrUnavailable.Withf("the database did not answer: %v", cause)
	if ctx.Err() != nil {
		return callError{err, ctx.Err()}
	}
	return err
}

type callError struct {
	error
	context error
}

func (e callError) Unwrap() []error { return []error{e.error, e.context} }

// committer is group commit: the transitions that arrive while one transaction is in flight share
// the next. There is no timer, so a lone write waits for nothing.
type committer struct {
	engine *Engine
	// apart bounds the connections that rejected transitions use.
	apart chan struct{}

	mu               sync.Mutex
	pending          []*transition
	closed           bool
	arrived, crowded chan struct{}
}

func newCommitter(e *Engine) *committer {
	c := &committer{engine: e, apart: make(chan struct{}, maxApart), arrived: make(chan struct{}, 1), crowded: make(chan struct{}, 1)}
	e.background.Go(func() { c.loop(1, c.arrived) })
	return c
}

// widen lets a crowd of transitions have a second transaction in flight, so that the database works on
// one while the other waits for the disk or for this process.
func (c *committer) widen() *committer {
	c.engine.background.Go(func() { c.loop(crowd, c.crowded) })
	return c
}

// do returns when the transition has committed or been given up, and none of its stages will run again.
func (c *committer) do(ctx context.Context, size int, first stage) error {
	return c.await(ctx, newTransition(size, first))
}

func (c *committer) await(ctx context.Context, tr *transition) error {
	tr.ctx = ctx
	c.submit(tr)
	<-tr.done
	return tr.err
}

// call is do for a caller with a deadline. After ErrUnavailable the stages may still be running,
// so what they write to must not be read.
func (c *committer) call(ctx context.Context, tr *transition) error {
	ctx, cancel := context.WithTimeout(ctx, c.engine.options.CallTimeout)
	defer cancel()
	tr.ctx, tr.done = ctx, make(chan struct{}, 1)
	c.submit(tr)
	select {
	case <-tr.done:
		return tr.err
	case <-ctx.Done():
		return tr.unavailable(ctx.Err())
	}
}

func (c *committer) submit(tr *transition) {
	if tr.apart {
		go c.flushApart([]*transition{tr})
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		tr.finish(errClosed)
		return
	}
	c.pending = append(c.pending, tr)
	if len(c.pending) == 1 {
		offer(c.arrived, struct{}{})
	} else if len(c.pending) == crowd {
		offer(c.crowded, struct{}{})
	}
}

func (c *committer) loop(least int, enough chan struct{}) {
	for outage := 0; ; {
		group := c.take(least, enough)
		if len(group) == 0 {
			return
		}
		if c.flush(group) {
			outage = 0
			continue
		}
		outage++
		sleep(c.engine.life, retryDelay(outage))
		c.mu.Lock()
		c.pending = append(group, c.pending...)
		offer(c.arrived, struct{}{})
		c.mu.Unlock()
	}
}

// take waits for the least number of transitions and returns as many as one transaction should hold, or none once stopped.
func (c *committer) take(least int, enough chan struct{}) []*transition {
	for {
		c.mu.Lock()
		c.closed = c.engine.life.Err() != nil
		group := make([]*transition, 0, min(len(c.pending), maxFlushTransitions))
		taken, bytes := 0, 0
		for _, tr := range c.pending {
			if !c.closed && (len(c.pending) < least || len(group) == maxFlushTransitions || bytes > maxFlushBytes) {
				break
			}
			taken++
			if !c.abandon(tr) {
				group = append(group, tr)
				bytes += tr.size
			}
		}
		c.pending = slices.Delete(c.pending, 0, taken)
		if len(c.pending) > 0 && taken > 0 {
			offer(c.arrived, struct{}{})
		}
		closed := c.closed
		c.mu.Unlock()
		if len(group) > 0 || closed {
			return group
		}
		select {
		case <-enough:
		case <-c.engine.life.Done():
		}
	}
}

// abandon finishes a transition that nobody waits for any more.
func (c *committer) abandon(tr *transition) bool {
	switch {
	case c.engine.life.Err() != nil:
		tr.finish(errClosed)
	case tr.ctx.Err() != nil:
		tr.finish(tr.unavailable(tr.ctx.Err()))
	default:
		return false
	}
	return true
}

// flush runs one transaction. It returns false, leaving the group to the caller, if the store is away.
func (c *committer) flush(group []*transition) bool {
	e := c.engine
	// A large history may need longer than a healthy flush does.
	patience := e.options.FlushTimeout << min(group[0].timeouts, 3)
	ctx, cancel := context.WithTimeout(e.life, patience)
	defer cancel()
	t := txn{engine: e, worker: e.worker.Load()}
	err := t.execute(ctx, e.store.Begin(), group)
	for _, tr := range group {
		if obstacle := cmp.Or(err, tr.err); obstacle != nil {
			tr.obstacle.Store(new(obstacle))
		}
	}
	switch {
	case err == nil:
		e.outages.Clear("write")
		for _, tr := range group {
			if errors.Is(tr.err, errBusy) {
				c.retryLater(tr)
			} else {
				tr.finish(tr.err)
			}
		}
	case !errors.Is(err, ErrRejected):
		e.outages.Note(e.life, "write", err)
		if ctx.Err() != nil {
			group[0].timeouts++
		}
		return false
	case len(group) == 1:
		group[0].apart = true
		c.retryLater(group[0])
	default:
		// Halving finds the culprit without holding up what arrives meanwhile.
		go c.flushApart(group[:len(group)/2])
		go c.flushApart(group[len(group)/2:])
	}
	return true
}

func (c *committer) flushApart(group []*transition) {
	c.apart <- struct{}{}
	defer func() { <-c.apart }()
	group = slices.DeleteFunc(slices.Clone(group), c.abandon)
	if len(group) > 0 && !c.flush(group) {
		for _, tr := range group {
			c.retryLater(tr)
		}
	}
}

func (c *committer) retryLater(tr *transition) {
	tr.attempts++
	if c == c.engine.records {
		c = c.engine.writes // What holds the lock is most likely there, and the two can then share it.
	}
	// A busy run's lock is free only for moments, so the first tries come thick and fast.
	time.AfterFunc(retryDelay(tr.attempts/4), func() { c.submit(tr) })
}

// retryDelay doubles from a quarter of a millisecond, with jitter so that rivals fall out of step.
func retryDelay(attempt int) time.Duration {
	delay := min(250*time.Microsecond<<min(attempt, 16), maxRetryDelay)
	return delay/2 + rand.N(delay/2)
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
