// Package room shares a number of bytes among a worker's large runs. Nobody waits in it: a run that is refused asks again later.
package room

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/engine/store"
)

const (
	// keptFor is how long room that has come free is kept for the run that is next. It may have ended, or gone to another worker.
	keptFor = 3 * time.Second
	// A run that was refused asks again after about an eighth of the time that it has waited, within these.
	leastPause, mostPause = 200 * time.Millisecond, 10 * time.Second
)

// Room gives bytes to whichever run they suffice for. So that a stream of smaller runs can't keep a larger one out for ever,
// the first to be refused is next, and those that overtake it must together leave it enough.
type Room struct {
	mu         sync.Mutex
	size, free int
	next       *turn
}

// turn is the place of the run that is next.
type turn struct {
	run  store.ID
	size int
	// overtaken is what is held of the bytes that were given out since it was refused.
	overtaken int
	// fitsSince is zero until there is room for it.
	fitsSince time.Time
}

// New returns an empty room.
func New(size int) *Room { return &Room{size: size, free: size} }

// Share is what one claim of a run holds.
type Share struct {
	room *Room
	run  store.ID
	held int
	// overtook is the turn that it last went ahead of, and by how much.
	overtook *turn
	by       int
}

// Share returns a share that holds nothing yet.
func (r *Room) Share(run store.ID) Share { return Share{room: r, run: run} }

// Grow makes the share at least so large, and reports whether it could. Even the largest leaves a quarter of the room to others.
func (s *Share) Grow(size int) bool {
	r := s.room
	size = min(size, r.size-r.size/4)
	more := size - s.held
	if more <= 0 {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next != nil && !r.next.fitsSince.IsZero() && time.Since(r.next.fitsSince) > keptFor {
		r.next = nil
	}
	switch next := r.next; {
	case more > r.free:
		if next == nil {
			r.next = &turn{run: s.run, size: size}
		}
		return false
	case next == nil || next.run == s.run:
		r.next = nil
	case next.overtaken+more > r.size-next.size, !next.fitsSince.IsZero() && more > r.free-next.size:
		return false
	default:
		if s.overtook != next {
			s.overtook, s.by = next, 0
		}
		s.by, next.overtaken = s.by+more, next.overtaken+more
	}
	s.held, r.free = size, r.free-more
	return true
}

// Release gives the share back.
func (s *Share) Release() {
	if s.held == 0 {
		return
	}
	r := s.room
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.free += s.held; s.overtook != nil {
		s.overtook.overtaken -= s.by
	}
	s.held, s.overtook = 0, nil
	if next := r.next; next != nil && next.fitsSince.IsZero() && r.free >= next.size {
		next.fitsSince = time.Now()
	}
}

// Pause says when a run that was refused should ask again. It grows with the wait, so that a long backlog doesn't keep the store busy.
func (r *Room) Pause(run store.ID, waited time.Duration) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	pause := min(max(waited/8, leastPause), mostPause)
	if r.next != nil && r.next.run == run {
		pause = min(pause, keptFor/4)
	}
	return pause/2 + rand.N(pause)
}
