package conformance

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// onceRecorded calls fault just after a node first commits a record whose name has a prefix. The node gets no acknowledgement.
func onceRecorded(prefix string, fault func(*rig.Node)) rig.Option {
	return rig.Prepare(func(n *rig.Node) {
		var done atomic.Bool
		n.After(func(batches []*store.Batch) error {
			for _, batch := range batches {
				for _, entry := range batch.Appends {
					if entry.Result != store.Busy && strings.HasPrefix(entry.Record.Name, prefix) && !done.Swap(true) {
						fault(n)
						return rig.ErrCut
					}
				}
			}
			return nil
		})
	})
}

// throughFaults runs a test with a worker that loses the acknowledgement of a record, and with one that dies there.
func throughFaults(t *testing.T, prefix string, test func(t *testing.T, r *rig.Rig, work func(...durable.Handler))) {
	t.Parallel()
	for name, crashes := range map[string]bool{"lost acknowledgement": false, "crash": true} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				hit, replaced := make(chan *rig.Node, 1), make(chan struct{})
				test(t, r, func(workflows ...durable.Handler) {
					r.Node(handlers(workflows...), rig.NoCache, onceRecorded(prefix, func(n *rig.Node) { n.CutOff(crashes); hit <- n }))
					go func() {
						defer close(replaced)
						select {
						case n := <-hit:
							if crashes {
								n.Crash()
								r.Node(handlers(workflows...), rig.NoCache)
							}
						case <-r.Ctx.Done():
							t.Errorf("nothing recorded %q", prefix)
						}
					}()
				})
				<-replaced
			})
		})
	}
}

func awaitFound(ctx durable.Context, uid string) (int, error) {
	found, err := child.FindChild(ctx, uid)
	if err != nil {
		return 0, err
	}
	return found.Wait(ctx)
}

func inboxOf(r *rig.Rig, uid string) []store.Message {
	r.T.Helper()
	run, err := r.Observer().Runner().Lookup(r.Ctx, nil, store.Lookup{Ref: store.Ref{UID: uid}})
	require.NoError(r.T, err)
	history := &store.History{Run: run.ID, AfterRecord: store.Skip}
	require.NoError(r.T, r.Observer().Runner().ReadThrough(r.Ctx, nil, func(b *store.Batch) { b.Histories = append(b.Histories, history) }))
	return history.Messages
}

func TestAChildIsAwaitedInALaterRoundWheneverItEnds(t *testing.T) {
	throughFaults(t, "find before", func(t *testing.T, r *rig.Rig, work func(...durable.Handler)) {
		gate := rig.NewGate()
		uids := []string{"before", "during", "early", "after", "forgotten"}
		work(child.Handle(receivePing), flow.Handle(func(ctx durable.Context, round int) (sum int, _ error) {
			switch round {
			case 0:
				for _, uid := range uids {
					_, _ = child.Child(ctx, uid, 0)
				}
				_, _ = receivePing(ctx, 0)
				return 0, flow.ContinueAsNew(1)
			case 1:
				_ = durable.Do(ctx, "last of the round", gate.Pass)
				return 0, flow.ContinueAsNew(2)
			}
			_, _ = receivePing(ctx, 0)
			for _, uid := range uids[:4] {
				n, err := awaitFound(ctx, " "+uid)
				if sum += n; err != nil {
					return 0, err
				}
			}
			return sum, nil
		}))
		finish := func(uid string, n int) {
			r.Until(uid, durable.Waiting)
			send(r, uid, n)
			r.Until(uid, durable.Completed)
		}
		run := rig.Start(r, flow, "parent", 0)
		finish("forgotten", 0)
		finish("before", 1)
		send(r, "parent", 0)
		rig.Await(r, gate.Entered)
		finish("during", 10)
		gate.Open()
		r.Eventually("the third round", func() bool { return r.Describe("parent").Round == 2 })
		finish("early", 100)
		send(r, "parent", 0)
		r.Eventually("the parent waits for the last", func() bool {
			on := r.Describe("parent").Conditions
			return len(on) == 1 && on[0].Name == "after"
		})
		finish("after", 1000)
		assert.Equal(t, 1111, rig.Result(r, run))
		assert.Len(t, inboxOf(r, "parent"), 5, "a signal, and one ending for each child that was found")
	})
}

func TestAChildThatWasFoundFailedIsReadAgainAfterItsRetry(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var mended atomic.Bool
		r.Worker(child.Handle(func(durable.Context, int) (int, error) {
			if !mended.Load() {
				return 0, errDeclined
			}
			return 7, nil
		}), flow.Handle(func(ctx durable.Context, round int) (int, error) {
			if round == 0 {
				_, _ = child.Call(ctx, "child", 0)
				return 0, flow.ContinueAsNew(1)
			}
			return awaitFound(ctx, "child")
		}))
		run := rig.Start(r, flow, "parent", 0)
		_ = rig.Failure(r, run, errDeclined)
		require.ErrorIs(t, r.Client().Retry(r.Ctx, "parent"), durable.ErrConflict)
		mended.Store(true)
		require.NoError(t, r.Client().Retry(r.Ctx, "child"))
		r.Until("child", durable.Completed)
		require.NoError(t, r.Client().Retry(r.Ctx, "parent"))
		assert.Equal(t, 7, rig.Result(r, run))
	})
}

func TestAForkFindsItsSourcesChildOnceThatHasEnded(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(child.Handle(receivePing), flow.Handle(func(ctx durable.Context, round int) (int, error) {
			if round == 0 {
				_, _ = child.Child(ctx, "child", 0)
				return 0, flow.ContinueAsNew(1)
			}
			_, _ = durable.Step(ctx, "first", give(0))
			found, err := child.FindChild(ctx, "child")
			if err != nil {
				return 0, err
			}
			_, _ = durable.Step(ctx, "second", give(0))
			return found.Wait(ctx)
		}))
		rig.Start(r, flow, "parent", 0)
		r.Until("parent", durable.Waiting)
		early := fork(r, "parent", "first", "early")
		_ = rig.Failure(r, early, durable.ErrConflict)
		_, err := r.Client().Fork(r.Ctx, "parent", "second", "late")
		require.ErrorIs(t, err, durable.ErrConflict)

		send(r, "child", 5)
		r.Until("parent", durable.Completed)
		require.NoError(t, r.Client().Retry(r.Ctx, "early"))
		assert.Equal(t, 5, rig.Result(r, early))
		assert.Equal(t, 5, rig.Result(r, fork(r, "parent", "second", "late")))
	})
}

func TestOnlyARunsOwnChildIsFound(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(child.Handle(double), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, _ = child.Call(ctx, "own", 0)
			for _, wrong := range []struct {
				uid  string
				want error
			}{{"nobody", durable.ErrNotFound}, {"stranger", durable.ErrUIDTaken}, {" ", durable.ErrInvalid}, {"a\x00", durable.ErrInvalid}} {
				_, err := child.FindChild(ctx, wrong.uid)
				assert.ErrorIs(t, err, wrong.want, wrong.uid)
			}
			_, err := flow.FindChild(ctx, "own")
			assert.ErrorIs(t, err, durable.ErrUIDTaken)
			_, err = child.FindChild(ctx, "own", durable.Delay(time.Second))
			assert.ErrorIs(t, err, durable.ErrInvalid)
			_, err = child.FindChild(durable.Context{}, "own")
			assert.ErrorIs(t, err, durable.ErrMisuse)
			_, err = child.Child(ctx, "", 0, durable.OnParentEnd("abandon"))
			return 0, err
		}))
		rig.Result(r, rig.Start(r, child, "stranger", 0))
		_ = rig.Failure(r, rig.Start(r, flow, "", 0), durable.ErrInvalid)
	})
}

func TestAForkGetsOneEndingOfAChildThatWasStartedAndFound(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		r.Worker(child.Handle(receivePing), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, _ = child.Child(ctx, "child", 0)
			found, err := child.FindChild(ctx, "child")
			if err != nil || e.do(ctx, "decide") == 1 {
				return 0, err
			}
			return found.Wait(ctx)
		}))
		rig.Result(r, rig.Start(r, flow, "run", 0))
		send(r, "child", 7)
		r.Until("child", durable.Completed)
		assert.Equal(t, 7, rig.Result(r, fork(r, "run", "decide", "fork")))
	})
}

func TestAForkFindsNoStrangersChild(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		r.Worker(child.Handle(double), flow.Handle(func(ctx durable.Context, n int) (int, error) {
			if n > 0 {
				return child.Call(ctx, "theirs", n)
			}
			e.do(ctx, "begin")
			found, err := child.FindChild(ctx, "theirs")
			if err != nil {
				return 0, err
			}
			return found.Wait(ctx)
		}))
		rig.Result(r, rig.Start(r, flow, "stranger", 21))
		rig.Failure(r, rig.Start(r, flow, "run", 0), durable.ErrUIDTaken)
		rig.Failure(r, fork(r, "run", "begin", "fork"), durable.ErrUIDTaken)
	})
}
