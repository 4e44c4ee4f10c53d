package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/test/rig"
)

var (
	accountLock = durable.Lock{Name: "account"}
	// lockHolder holds the lock, at the size of its input, until it is pinged.
	lockHolder   = durable.Workflow[int, int]{Name: "Holder"}
	holdsForPing = lockHolder.Handle(func(ctx durable.Context, size int) (n int, err error) {
		err = durable.Lock{Name: "account", Size: size}.Hold(ctx, "42", durable.Forever, func(ctx durable.Context) (err error) {
			n, err = ping.Receive(ctx, durable.Forever)
			return err
		})
		return n, err
	})
)

func underLock(ctx durable.Context, fn func(durable.Context) error) error {
	return accountLock.Hold(ctx, "42", durable.Forever, fn)
}

func awaitPing(ctx durable.Context) error {
	_, err := ping.Receive(ctx, durable.Forever)
	return err
}

// waitsFor returns a run's condition of a kind, once it has one.
func waitsFor(r *rig.Rig, uid, kind string) (found durable.Condition) {
	r.T.Helper()
	r.Eventually(uid+" waits for a "+kind, func() bool {
		run := r.Describe(uid)
		require.False(r.T, run.Status.Ended() || run.Stalled != nil, "%s is %s: %v %v", uid, run.Status, run.Error, run.Stalled)
		return slices.ContainsFunc(run.Conditions, func(c durable.Condition) bool { found = c; return c.Kind == kind })
	})
	return found
}

// startHolder starts a run that holds the lock, or waits for it, as kind says.
func startHolder(r *rig.Rig, uid string, size int, kind string) {
	r.T.Helper()
	rig.Start(r, lockHolder, uid, size)
	waitsFor(r, uid, kind)
}

// linesEmpty waits until nothing is stored for any line.
func linesEmpty(r *rig.Rig, names ...string) {
	r.T.Helper()
	r.Eventually("the lines are empty", func() bool {
		var batch store.Batch
		for _, name := range names {
			batch.Lines = append(batch.Lines, &store.Line{Name: name})
		}
		s := r.Observer().Runner().Store
		require.NoError(r.T, s.Begin().Exchange(r.Ctx, &batch, true))
		nudges, err := s.Nudges(r.Ctx, 1)
		require.NoError(r.T, err)
		return len(nudges) == 0 && !slices.ContainsFunc(batch.Lines, func(l *store.Line) bool { return len(l.Held)+len(l.Waiting) > 0 })
	})
}

func TestALockIsHeldAcrossWaitsAndCrashesAndGrantedInOrder(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		worker := r.Worker(holdsForPing)
		uids := []string{"d", "b", "c", "a"}
		startHolder(r, uids[0], 0, "signal")
		for _, uid := range uids[1:] {
			startHolder(r, uid, 0, "lock")
		}
		for i, uid := range uids {
			worker.Crash()
			worker = r.Node(handlers(holdsForPing), rig.NoCache)
			waitsFor(r, uid, "signal")
			for _, later := range uids[i+1:] {
				// A pause and a resume have it replayed, which must not cost it its place.
				require.NoError(t, errors.Join(r.Client().Pause(r.Ctx, later), r.Client().Resume(r.Ctx, later)))
				assert.Equal(t, durable.Condition{Kind: "lock", Name: "account/42", HeldBy: uid}, waitsFor(r, later, "lock"))
			}
			send(r, uid, 1)
			r.Until(uid, durable.Completed)
		}
		linesEmpty(r, "lock:account/42")
	})
}

func TestASemaphoreKeepsItsSizeAcrossWorkersAndLostAcknowledgements(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		inside := newGauge()
		var tally rig.Tally
		handler := flow.Handle(func(ctx durable.Context, size int) (int, error) {
			key := strconv.Itoa(size)
			return 0, durable.Lock{Name: "pool", Size: size}.Hold(ctx, key, durable.Forever, func(ctx durable.Context) error {
				return durable.Do(ctx, "use", func(context.Context) error {
					defer inside.enter(key)()
					tally.Add(key)
					time.Sleep(2 * time.Millisecond)
					return nil
				})
			})
		})
		var writes atomic.Int64
		loseSome := rig.Prepare(func(n *rig.Node) {
			n.After(func(batches []*store.Batch) error {
				last := batches[len(batches)-1]
				if len(last.TicketSaves)+len(last.TicketsGone) > 0 && writes.Add(1)%7 == 1 {
					return rig.ErrCut
				}
				return nil
			})
		})
		var runs []*durable.Run[int]
		for i := range 80 {
			runs = append(runs, rig.Start(r, flow, "", 1+i%2*2))
		}
		r.Node(handlers(handler), loseSome)
		r.Node(handlers(handler), loseSome, rig.NoCache)
		for _, run := range runs {
			rig.Result(r, run)
		}
		assert.Equal(t, 1, inside.highest("1"))
		assert.LessOrEqual(t, inside.highest("3"), 3)
		assert.Equal(t, map[string]int{"1": 40, "3": 40}, tally.All())
		linesEmpty(r, "lock:pool/1", "lock:pool/3")
	})
}

func TestNobodysSizeIsExceededWhereCallersDisagree(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(holdsForPing)
		startHolder(r, "two", 2, "signal")
		startHolder(r, "five", 5, "signal")
		startHolder(r, "third", 5, "lock")
		startHolder(r, "alone", 1, "lock")
		send(r, "two", 1)
		waitsFor(r, "third", "signal")
		startHolder(r, "last", 5, "lock") // There is room for it, but another is ahead.
		send(r, "five", 1)
		send(r, "third", 1)
		waitsFor(r, "alone", "signal")
		assert.Equal(t, "alone", waitsFor(r, "last", "lock").HeldBy)
	})
}

func TestAWaitThatTimesOutOrIsCancelledLeavesTheLine(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		r.Worker(holdsForPing, flow.Handle(func(ctx durable.Context, ms int) (int, error) {
			err := accountLock.Hold(ctx, " 42\n", time.Duration(ms)*time.Millisecond, func(ctx durable.Context) error { e.do(ctx, "inside"); return nil })
			return 0, errors.Join(err, awaitPing(ctx.WithoutCancel()))
		}))
		startHolder(r, "holder", 1, "signal")
		try, brief, cancelled := rig.Start(r, flow, "try", 0), rig.Start(r, flow, "brief", 30), rig.Start(r, flow, "cancelled", 1e7)
		waitsFor(r, "cancelled", "lock")
		require.NoError(t, r.Client().Cancel(r.Ctx, "cancelled", ""))
		for _, uid := range []string{"try", "brief", "cancelled"} {
			waitsFor(r, uid, "signal")
		}
		startHolder(r, "next", 1, "lock")
		send(r, "holder", 1)
		waitsFor(r, "next", "signal") // Though the three ahead of it are still open.
		for _, uid := range []string{"try", "brief", "cancelled", "next"} {
			send(r, uid, 1)
		}
		_ = rig.Failure(r, try, durable.ErrTimeout)
		assert.ErrorContains(t, rig.Failure(r, brief, durable.ErrTimeout), "account/42")
		_ = rig.Failure(r, cancelled, durable.ErrCancelled)
		assert.Empty(t, e.All())

		r.Until("next", durable.Completed)
		require.NoError(t, r.Client().Retry(r.Ctx, "try"))
		rig.Result(r, try)
		assert.Equal(t, 1, e.Get("inside"))
	})
}

func TestALockIsReleasedHoweverItsSectionEnds(t *testing.T) {
	inBranch := func(ctx durable.Context) error {
		durable.Go(ctx, "holds", func(ctx durable.Context) (int, error) {
			return 0, underLock(ctx, func(ctx durable.Context) error { return durable.Sleep(ctx, time.Hour) })
		})
		return awaitPing(ctx)
	}
	wake := func(r *rig.Rig) error { return ping.Send(r.Ctx, r.Client(), "run", 1) }
	for name, c := range map[string]struct {
		code func(durable.Context) error
		end  func(*rig.Rig) error
	}{
		"terminated":                {end: func(r *rig.Rig) error { return r.Client().Terminate(r.Ctx, "run", "") }},
		"cancelled":                 {end: func(r *rig.Rig) error { return r.Client().Cancel(r.Ctx, "run", "") }},
		"ends with a branch inside": {inBranch, wake},
		"continues as new":          {func(ctx durable.Context) error { _ = inBranch(ctx); return flow.ContinueAsNew(1) }, wake},
		"its branch is cut": {func(ctx durable.Context) error {
			_, _ = durable.Go(ctx, "outer", func(ctx durable.Context) (int, error) { return 0, inBranch(ctx) }).Wait(ctx)
			return awaitPing(ctx)
		}, wake},
		"its branch is cancelled": {func(ctx durable.Context) error {
			holds := durable.Go(ctx, "holds", func(ctx durable.Context) (int, error) {
				return 0, underLock(ctx, func(ctx durable.Context) error { return durable.Sleep(ctx, time.Hour) })
			})
			return errors.Join(awaitPing(ctx), holds.Cancel(ctx), awaitPing(ctx))
		}, wake},
		"returns": {func(ctx durable.Context) error { _ = underLock(ctx, awaitPing); return awaitPing(ctx) }, wake},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				r.Node(handlers(holdsForPing, flow.Handle(func(ctx durable.Context, round int) (int, error) {
					switch {
					case round > 0:
						return 0, awaitPing(ctx)
					case c.code != nil:
						return 0, c.code(ctx)
					}
					return 0, underLock(ctx, awaitPing)
				})), rig.NoCache)
				rig.Start(r, flow, "run", 0)
				waitsFor(r, "run", "signal")
				startHolder(r, "next", 1, "lock")
				require.NoError(t, c.end(r))
				waitsFor(r, "next", "signal")
			})
		})
	}
}

func TestAStalledRunKeepsItsLock(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var mended atomic.Bool
		r.Worker(holdsForPing, flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			return 0, underLock(ctx, func(durable.Context) error {
				if !mended.Load() {
					panic("halfway")
				}
				return nil
			})
		}))
		run := rig.Start(r, flow, "run", 0)
		_ = rig.Stall(r, run, durable.ErrPanic)
		startHolder(r, "next", 1, "lock")
		mended.Store(true)
		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		waitsFor(r, "next", "signal")
	})
}

func TestAPanicInsideALockStallsTheRunThoughItsCallerWouldRecover(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			func() {
				defer func() { _ = recover() }()
				_ = underLock(ctx, func(durable.Context) error { panic("halfway") })
			}()
			return 0, awaitPing(ctx)
		}))
		assert.Contains(t, rig.Stall(r, rig.Start(r, flow, "run", 0), durable.ErrPanic).Message, "halfway")
	})
}

func TestARetryOrAForkInsideASectionGetsTheLockAgainFirst(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		r.Node(handlers(holdsForPing, flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			err := underLock(ctx, func(ctx durable.Context) error {
				e.do(ctx, "read")
				_, err := durable.GoStep(ctx, "write", failsOnce(&e.Tally, "write")).Wait(ctx)
				return err
			})
			if err == nil {
				e.do(ctx, "after")
			}
			return 0, err
		})), rig.NoCache)
		run := rig.Start(r, flow, "run", 0)
		_ = rig.Failure(r, run, errDeclined)
		startHolder(r, "other", 1, "signal")

		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		assert.Equal(t, "other", waitsFor(r, "run", "lock").HeldBy)
		for _, uid := range []string{"fork", "given up"} {
			_, err := r.Client().Fork(r.Ctx, "run", "write", uid)
			require.NoError(t, err)
			waitsFor(r, uid, "lock")
		}
		require.NoError(t, r.Client().Cancel(r.Ctx, "given up", ""))
		r.Until("given up", durable.Cancelled)
		assert.Equal(t, map[string]int{"read": 1, "write": 1}, e.All())

		send(r, "other", 1)
		rig.Result(r, run)
		r.Until("fork", durable.Completed)
		assert.Equal(t, map[string]int{"read": 1, "write": 3, "after": 2}, e.All())

		startHolder(r, "again", 1, "signal")
		_, err := r.Client().Fork(r.Ctx, "run", "after", "beyond")
		require.NoError(t, err)
		r.Until("beyond", durable.Completed) // It has nothing new to do under the lock.
	})
}

func TestADeployMayAddOrRemoveALock(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		section := func(ctx durable.Context) error {
			e.do(ctx, "read")
			err := awaitPing(ctx)
			e.do(ctx, "write")
			return errors.Join(err, awaitPing(ctx), awaitPing(ctx))
		}
		plain := flow.Handle(func(ctx durable.Context, _ int) (int, error) { return 0, section(ctx) })
		locked := flow.Handle(func(ctx durable.Context, _ int) (int, error) { return 0, underLock(ctx, section) })
		r.Worker(holdsForPing)
		deploy := func(version string, handler durable.Handler) *rig.Node {
			return r.Node(durable.Config{Version: version, Workflows: []durable.Handler{handler}})
		}
		worker := deploy("1", plain)
		run := rig.Start(r, flow, "run", 0)
		waitsFor(r, "run", "signal")
		startHolder(r, "other", 1, "signal")
		worker.Stop(r.Ctx)

		worker = deploy("2", locked)
		send(r, "run", 1)
		waitsFor(r, "run", "lock")
		assert.Equal(t, map[string]int{"read": 1}, e.All())
		send(r, "other", 1)
		waitsFor(r, "run", "signal")
		startHolder(r, "next", 1, "lock")
		worker.Stop(r.Ctx)

		deploy("3", plain)
		send(r, "run", 1)
		waitsFor(r, "next", "signal")
		send(r, "run", 1)
		rig.Result(r, run)
		assert.Equal(t, map[string]int{"read": 1, "write": 1}, e.All())
	})
}

func TestBranchesOfOneRunTakeTurnsAtALock(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var mu sync.Mutex
		var order []string
		note := func(ctx durable.Context, what string) error {
			return durable.Do(ctx, what, func(context.Context) error { mu.Lock(); defer mu.Unlock(); order = append(order, what); return nil })
		}
		r.Node(handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, err := durable.Map(ctx, "each", upTo(4), 4, func(ctx durable.Context, _ int) (_ int, err error) {
				for range 2 {
					err = errors.Join(err, underLock(ctx, func(ctx durable.Context) error {
						return errors.Join(note(ctx, "in"), durable.Sleep(ctx, time.Millisecond), note(ctx, "out"))
					}))
				}
				return 0, err
			})
			return 0, err
		})), rig.NoCache)
		rig.Result(r, rig.Start(r, flow, "run", 0))
		assert.Equal(t, slices.Repeat([]string{"in", "out"}, 8), order)
	})
}

func TestMisuseOfALock(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		nothing := func(durable.Context) error { return nil }
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			for i, err := range []error{
				durable.Lock{}.Hold(ctx, "k", 0, nothing), durable.Lock{Name: "l", Size: -1}.Hold(ctx, "k", 0, nothing),
				durable.Lock{Name: "l", Size: 1001}.Hold(ctx, "k", 0, nothing), accountLock.Hold(ctx, "a\x00b", 0, nothing), accountLock.Hold(ctx, "k", 0, nil),
			} {
				assert.ErrorIs(t, err, durable.ErrInvalid, i)
			}
			again := func(ctx durable.Context) error { return underLock(ctx, nothing) }
			assert.ErrorIs(t, underLock(ctx, again), durable.ErrMisuse)
			assert.ErrorIs(t, underLock(ctx, func(ctx durable.Context) error {
				_, err := durable.Go(ctx, "below", func(ctx durable.Context) (int, error) { return 0, again(ctx) }).Wait(ctx)
				return err
			}), durable.ErrMisuse)
			assert.ErrorIs(t, durable.Do(ctx, "step", func(context.Context) error { return again(ctx) }), durable.ErrMisuse)
			return 0, durable.Lock{Name: "a"}.Hold(ctx, "b/c", 0, func(ctx durable.Context) error {
				return durable.Lock{Name: "a/b"}.Hold(ctx, "c", 0, again)
			})
		}))
		rig.Result(r, rig.Start(r, flow, "run", 0))
		assert.ErrorIs(t, underLock(durable.Context{}, nothing), durable.ErrMisuse)
	})
}

func TestALongLineCostsTheSameForEachWaiter(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		waiters := backlog(150, 1000)
		var read atomic.Int64
		r.Node(handlers(holdsForPing, flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			return 0, underLock(ctx, func(durable.Context) error { return nil })
		})), rig.Prepare(func(n *rig.Node) {
			n.After(func(batches []*store.Batch) error {
				for _, batch := range batches {
					for _, line := range batch.Lines {
						assert.LessOrEqual(t, len(line.Held)+len(line.Waiting), 1+store.LineDepth+len(batches[0].Locks))
						read.Add(1)
					}
				}
				return nil
			})
		}))
		startHolder(r, "holder", 1, "signal")
		for i := range waiters {
			rig.Start(r, flow, fmt.Sprint(i), 0)
		}
		waitsFor(r, fmt.Sprint(waiters-1), "lock")
		send(r, "holder", 1)
		for i := range waiters {
			rig.Result(r, flow.Run(r.Client(), fmt.Sprint(i)))
		}
		assert.Less(t, read.Load(), int64(5*waiters))
	})
}

func TestAWaiterWhoseRowIsLockedKeepsItsPlaceAndDelaysNoOtherKey(t *testing.T) {
	r := postgres(t)
	r.Worker(holdsForPing, flow.Handle(echo))
	startHolder(r, "holder", 1, "signal")
	startHolder(r, "first", 1, "lock")
	startHolder(r, "second", 1, "lock")
	tx, err := r.Pool.Begin(r.Ctx)
	require.NoError(t, err)
	defer func() { _ = tx.Rollback(context.Background()) }()
	require.NoError(t, ping.SendTx(r.Ctx, r.Client(), tx, "first", 1))
	send(r, "holder", 1)
	r.Until("holder", durable.Completed)
	rig.Result(r, rig.Start(r, flow, "", 0, durable.OneAtATime("other", durable.OverlapWait)))
	assert.Empty(t, waitsFor(r, "second", "lock").HeldBy)
	require.NoError(t, tx.Rollback(r.Ctx))
	waitsFor(r, "first", "signal")
}

func TestARunMayStandInOnlySoManyLines(t *testing.T) {
	t.Parallel()
	r := rig.Memory(t)
	var nest func(ctx durable.Context, depth int) error
	deepest := 0
	nest = func(ctx durable.Context, depth int) error {
		deepest = depth
		return accountLock.Hold(ctx, strconv.Itoa(depth), 0, func(ctx durable.Context) error { return nest(ctx, depth+1) })
	}
	r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) { return 0, nest(ctx, 0) }))
	_ = rig.Failure(r, rig.Start(r, flow, "run", 0), durable.ErrTooLarge)
	assert.Equal(t, 1000, deepest)
}

func TestRunsThatStandInLinesFitTheirBuild(t *testing.T) {
	r := postgres(t)
	r.Worker(holdsForPing)
	rig.Start(r, lockHolder, "holder", 1, inTurn)
	waitsFor(r, "holder", "signal")
	startHolder(r, "waiter", 1, "lock")
	rig.Start(r, lockHolder, "unbegun", 1, inTurn)
	report, err := durable.CheckReplay(r.Ctx, r.Pool, durable.Config{Schema: r.Schema, Version: "next", Workflows: []durable.Handler{holdsForPing}}, nil)
	require.NoError(t, err)
	require.Len(t, report.Groups, 1)
	assert.Equal(t, durable.Fits, report.Groups[0].Outlook)
	assert.Equal(t, 3, report.Groups[0].Runs)
}
