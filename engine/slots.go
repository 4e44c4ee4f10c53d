package engine

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// startPatience is how long a start waits for a slot that is about to be free. Running here at
	// once costs far less than a job, its fetch and a claim.
	startPatience = 50 * time.Millisecond
	// jobPatience is how long a fetched job waits for a slot before it is offered to other workers.
	jobPatience = 100 * time.Millisecond
	// A job that waited longer than backlogWait shows a backlog, which new runs must not overtake
	// until it has gone unseen for backlogMemory.
	backlogWait   = 10 * time.Millisecond
	backlogMemory = 50 * time.Millisecond
)

// slots bounds the runs of one queue that a worker executes at a time.
type slots struct {
	free        *semaphore.Weighted
	lastRelease moment
	lastBacklog moment
}

// moment is a reading of the monotonic clock that goroutines share.
type moment struct{ at atomic.Pointer[time.Time] }

func (m *moment) mark() { m.at.Store(new(time.Now())) }

func (m *moment) within(d time.Duration) bool {
	at := m.at.Load()
	return at != nil && time.Since(*at) < d
}

// slot is the right to execute one run. Exactly one of take and drop has effect.
type slot struct {
	of    *slots
	taken atomic.Bool
}

// acquire returns nil if no slot is free within patience.
func (s *slots) acquire(ctx context.Context, patience time.Duration) *slot {
	if s.free.TryAcquire(1) {
		return &slot{of: s}
	}
	if patience == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if s.free.Acquire(ctx, 1) != nil {
		return nil
	}
	return &slot{of: s}
}

// spare returns a slot that no queued run is waiting for, or nil.
func (s *slots) spare(ctx context.Context, patience time.Duration) *slot {
	if s.lastBacklog.within(backlogMemory) {
		return nil
	}
	if !s.lastRelease.within(patience) {
		patience = 0
	}
	acquired := s.acquire(ctx, patience)
	if acquired == nil {
		s.lastBacklog.mark()
	}
	return acquired
}

func (s *slots) release() {
	s.lastRelease.mark()
	s.free.Release(1)
}

// take passes the slot to an execution, which must release it.
func (s *slot) take() bool { return s.taken.CompareAndSwap(false, true) }

func (s *slot) drop() {
	if s != nil && s.take() {
		s.of.free.Release(1)
	}
}
