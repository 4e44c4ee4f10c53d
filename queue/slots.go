package queue

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/datalayer/datalayer-durable/engine"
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

// slot implements [engine.Slot].
type slot struct {
	of   *slots
	used atomic.Bool
}

// acquire returns nil if no slot is free within patience.
func (s *slots) acquire(ctx context.Context, patience time.Duration) engine.Slot {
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
func (s *slots) spare(ctx context.Context, patience engine.Patience) engine.Slot {
	if s.lastBacklog.within(backlogMemory) {
		return nil
	}
	var wait time.Duration
	if patience == engine.AlwaysWait || patience == engine.WaitIfSlotsTurnOver && s.lastRelease.within(startPatience) {
		wait = startPatience
	}
	acquired := s.acquire(ctx, wait)
	if acquired == nil {
		s.lastBacklog.mark()
	}
	return acquired
}

func (s *slot) Take() bool { return s.used.CompareAndSwap(false, true) }

func (s *slot) Used() bool { return s.used.Load() }

func (s *slot) Release() {
	s.of.lastRelease.mark()
	s.of.free.Release(1)
}

func (s *slot) Drop() {
	if s.Take() {
		s.of.free.Release(1)
	}
}
