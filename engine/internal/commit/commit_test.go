package commit

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/async"
	"github.com/datalayer/datalayer-durable/internal/outage"
)

// flushes is a committer over ints that notes each group, and answers as the test says.
type flushes struct {
	*Committer[int]
	mu     sync.Mutex
	groups [][]int
}

func newFlushes(t *testing.T, answer func(group []*Request[int]) error) *flushes {
	f := &flushes{}
	f.Committer = NewCommitter(t.Context(), Options[int]{
		Timeout: time.Second, Outages: outage.NewLog(slog.New(slog.DiscardHandler)),
		Flush: func(_ context.Context, group []*Request[int]) error {
			var works []int
			for _, r := range group {
				works, r.Err = append(works, r.Work), nil
			}
			f.mu.Lock()
			f.groups = append(f.groups, works)
			f.mu.Unlock()
			time.Sleep(time.Millisecond)
			return answer(group)
		},
	})
	return f
}

// doAll submits 0 to n-1, each once the one before is waiting, and returns their errors.
func (f *flushes) doAll(ctx context.Context, n int) []error {
	errs := make([]error, n)
	var callers sync.WaitGroup
	for i := range n {
		callers.Go(func() { errs[i] = f.Do(ctx, &Request[int]{Work: i}) })
		synctest.Wait()
	}
	callers.Wait()
	return errs
}

func TestWritesThatArriveDuringATransactionShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFlushes(t, func([]*Request[int]) error { return nil })
		assert.NoError(t, errors.Join(f.doAll(t.Context(), 4)...))
		assert.Equal(t, [][]int{{0}, {1, 2, 3}}, f.groups)
	})
}

func TestAWriteThatTheStoreRejectsFailsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFlushes(t, func(group []*Request[int]) error {
			if slices.ContainsFunc(group, func(r *Request[int]) bool { return r.Work == 5 }) {
				return store.ErrRejected
			}
			return nil
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		errs := f.doAll(ctx, 9)
		assert.ErrorIs(t, errs[5], durabletype.ErrUnavailable)
		assert.ErrorContains(t, errs[5], store.ErrRejected.Error())
		assert.NoError(t, errors.Join(slices.Delete(errs, 5, 6)...))
	})
}

func TestAWriteIsTriedAgainAfterAnOutageAndAfterABusyLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := 0
		f := newFlushes(t, func(group []*Request[int]) error {
			switch tries++; tries {
			case 1:
				return io.ErrUnexpectedEOF
			case 2:
				group[0].Err = ErrBusy
			}
			return nil
		})
		assert.NoError(t, f.Do(t.Context(), &Request[int]{}))
		assert.Equal(t, 3, tries)
	})
}

// slowFor returns a committer on which a transaction that holds the request 0 takes some time.
func slowFor(t *testing.T, takes time.Duration) *Committer[int] {
	return NewCommitter(t.Context(), Options[int]{
		Timeout: time.Second, Outages: outage.NewLog(slog.New(slog.DiscardHandler)),
		Flush: func(ctx context.Context, group []*Request[int]) error {
			if slices.ContainsFunc(group, func(r *Request[int]) bool { return r.Work == 0 }) {
				async.Sleep(ctx, takes)
			}
			return ctx.Err()
		},
	})
}

func TestAWriteThatAlwaysTimesOutHoldsUpOthersOnlyForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		errs := (&flushes{Committer: slowFor(t, time.Hour)}).doAll(ctx, 9)
		assert.ErrorIs(t, errs[0], durabletype.ErrUnavailable)
		assert.NoError(t, errors.Join(errs[1:]...))
	})
}

func TestALargeWriteGetsMoreTimeAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began := slowFor(t, 5*time.Second), time.Now()
		var large sync.WaitGroup
		large.Go(func() { assert.NoError(t, c.Do(t.Context(), &Request[int]{Size: maxGroupBytes + 1})) })
		synctest.Wait()
		assert.NoError(t, c.Do(t.Context(), &Request[int]{Work: 1}))
		assert.Zero(t, time.Since(began))
		large.Wait()
	})
}

func TestSlowWritesLeaveRoomForOthersThatGoAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		life, stop := context.WithCancel(t.Context())
		c := NewCommitter(life, Options[bool]{
			Timeout: time.Minute, Outages: outage.NewLog(slog.New(slog.DiscardHandler)),
			Flush: func(ctx context.Context, group []*Request[bool]) error {
				if slices.ContainsFunc(group, func(r *Request[bool]) bool { return r.Work }) {
					<-ctx.Done()
				}
				return ctx.Err()
			},
		})
		var slow sync.WaitGroup
		for range maxAlone + 1 {
			slow.Go(func() { _ = c.Do(life, &Request[bool]{Work: true}) })
		}
		time.Sleep(time.Hour)
		began := time.Now()
		assert.NoError(t, c.Do(life, &Request[bool]{Alone: true}))
		assert.Zero(t, time.Since(began))
		stop()
		slow.Wait()
		c.Wait()
	})
}

func TestCallersWhoOverloadTheLoneTransactionsAreAllAnsweredInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers, takes, patience = 1000, 100 * time.Millisecond, 3 * time.Second
		f := newFlushes(t, func([]*Request[int]) error { time.Sleep(takes); return nil })
		var all sync.WaitGroup
		for i := range callers {
			time.Sleep(patience / callers)
			all.Go(func() {
				for err := io.EOF; err != nil; {
					ctx, cancel := context.WithTimeout(t.Context(), patience)
					err = f.Call(ctx, &Request[int]{Work: i, Alone: true})
					cancel()
				}
			})
		}
		all.Wait()
		time.Sleep(patience)
		assert.Equal(t, callers, len(f.groups), "a transaction went to a caller who did not hear its answer")
	})
}
