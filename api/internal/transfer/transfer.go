// Package transfer bounds the memory and the time that large requests and answers take.
package transfer

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// Small is the size up to which a body takes no room, and so never waits for any.
	Small = 64 << 10
	// slowest is how many of its timeouts a whole transfer may take.
	slowest = 4
)

// ErrNoRoom says that other transfers kept the room for the whole wait.
var ErrNoRoom = errors.New("no room for another large transfer")

// Room is a number of bytes that transfers share, in the order in which they ask.
type Room struct {
	size int
	free *semaphore.Weighted
}

// NewRoom returns an empty room.
func NewRoom(size int) *Room { return &Room{size, semaphore.NewWeighted(int64(size))} }

// Share returns a share that holds nothing yet.
func (r *Room) Share() Share { return Share{room: r} }

// Share is what one request holds of a [Room]. One that needs more than there is takes all of it.
type Share struct {
	room *Room
	held int
}

func (s *Share) needed(size int) int {
	if size <= Small {
		return 0
	}
	return min(size, s.room.size)
}

// Try makes the share fit a size, if that takes no wait.
func (s *Share) Try(size int) bool {
	more := s.needed(size) - s.held
	if more < 0 {
		s.room.free.Release(int64(-more))
	} else if more > 0 && !s.room.free.TryAcquire(int64(more)) {
		return false
	}
	s.held += more
	return true
}

// Await makes the share fit a size. It holds nothing while it waits, so that two can't wait for each other.
func (s *Share) Await(ctx context.Context, size int, timeout time.Duration) error {
	if s.Try(size) {
		return nil
	}
	s.Release()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if s.room.free.Acquire(ctx, int64(s.needed(size))) != nil {
		return ErrNoRoom
	}
	s.held = s.needed(size)
	return nil
}

// Release gives the share back.
func (s *Share) Release() { s.Try(0) }

// Read returns a request's body, once there is room for it. Past the limit, its error is an [*http.MaxBytesError].
func (s *Share) Read(w http.ResponseWriter, r *http.Request, limit int, timeout time.Duration) ([]byte, error) {
	body, size := http.MaxBytesReader(w, r.Body, int64(limit)), int(r.ContentLength)
	var text bytes.Buffer
	if size > limit {
		return nil, &http.MaxBytesError{Limit: int64(limit)}
	}
	hasLength := size > Small
	if !hasLength {
		if _, err := text.ReadFrom(io.LimitReader(body, Small+1)); err != nil || text.Len() <= Small {
			return text.Bytes(), err
		}
		size = limit
	}
	if err := s.Await(r.Context(), size, timeout); err != nil {
		return nil, err
	}
	paced := &pacedReader{body: body, pace: newPace(http.NewResponseController(w).SetReadDeadline, timeout)}
	var whole []byte
	var err error
	if hasLength {
		text.Grow(size + bytes.MinRead)
		_, err = text.ReadFrom(paced)
		whole = text.Bytes()
	} else {
		whole, err = io.ReadAll(io.MultiReader(&text, paced)) // It grows with what comes, and returns no spare capacity.
	}
	if err != nil {
		return nil, err // The deadline stays, or the server would go on waiting for the rest.
	}
	paced.pace.stop()
	s.Try(len(whole))
	return whole, nil
}

// pacedReader gives each [Small] bytes of a body a deadline.
type pacedReader struct {
	body io.Reader
	pace pace
	left int
}

func (r *pacedReader) Read(into []byte) (int, error) {
	if r.left == 0 {
		r.left = Small
		r.pace.next()
	}
	n, err := r.body.Read(into[:min(len(into), r.left)])
	r.left -= n
	return n, err
}

// Write sends text, and gives up on a caller that takes no part of it within the timeout.
func Write(w http.ResponseWriter, text []byte, timeout time.Duration) error {
	control := http.NewResponseController(w)
	pace := newPace(control.SetWriteDeadline, timeout)
	for part := range slices.Chunk(text, Small) {
		pace.next()
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	if err := control.Flush(); err != nil && !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	pace.stop()
	return nil
}

// pace gives each part of a transfer a deadline. Not every writer has deadlines.
type pace struct {
	setDeadline func(time.Time) error
	timeout     time.Duration
	end         time.Time
}

func newPace(setDeadline func(time.Time) error, timeout time.Duration) pace {
	return pace{setDeadline, timeout, time.Now().Add(slowest * timeout)}
}

func (p pace) next() { _ = p.setDeadline(time.Now().Add(min(p.timeout, time.Until(p.end)))) }

func (p pace) stop() { _ = p.setDeadline(time.Time{}) }
