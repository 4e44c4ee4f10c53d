package conformance

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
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
	stage   = durable.State[string]{Name: "stage"}
	numbers = durable.Stream[int]{Name: "numbers"}
)

func drain[T any](t *testing.T, items iter.Seq2[durable.Item[T], error]) (values []T, offsets []int) {
	for item, err := range items {
		require.NoError(t, err)
		values, offsets = append(values, item.Value), append(offsets, item.Offset)
	}
	return values, offsets
}

func TestStateIsTheLatestValueAndAReplayDoesNotSetItBack(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		get := func() string {
			value, found, err := stage.Get(r.Ctx, r.Client(), "run")
			require.NoError(t, err)
			assert.Equal(t, value != "", found)
			return value
		}
		run := rig.Start(r, flow, "run", 0)
		assert.Empty(t, get())
		r.Node(handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			assert.NoError(t, stage.Set(ctx, "begun"))
			assert.NoError(t, durable.Do(ctx, "work", func(ctx context.Context) error { return stage.SetInStep(ctx, "working") }))
			assert.ErrorIs(t, stage.Set(ctx, "\xff"), durable.ErrBadValue)
			return receivePing(ctx, 0)
		})), rig.NoCache)
		r.Until("run", durable.Waiting)
		assert.Equal(t, "working", get())
		send(r, "run", 0)
		rig.Result(r, run)
		assert.Equal(t, "working", get())

		_, _, err := durable.State[int](stage).Get(r.Ctx, r.Client(), "run")
		assert.ErrorIs(t, err, durable.ErrBadValue)
		_, _, err = stage.Get(r.Ctx, r.Client(), "nobody")
		assert.ErrorIs(t, err, durable.ErrNotFound)
	})
}

func TestAStreamIsFollowedLiveAcrossRoundsAndReadFromAnOffset(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Node(handlers(flow.Handle(func(ctx durable.Context, round int) (int, error) {
			if round == 1 {
				return 0, durable.Do(ctx, "rest", func(ctx context.Context) error { return numbers.AppendInStep(ctx, upTo(250)[2:]...) })
			}
			err := errors.Join(numbers.Append(ctx, 0), durable.Stream[string]{Name: "other"}.Append(ctx, "x"), numbers.Append(ctx), numbers.Append(ctx, 1))
			assert.NoError(t, err)
			_, _ = receivePing(ctx, 0)
			return 0, flow.ContinueAsNew(1)
		})), rig.NoCache)
		rig.Start(r, flow, "run", 0)
		var followed []int
		for item, err := range numbers.Follow(r.Ctx, r.Client(), "run", 0) {
			require.NoError(t, err)
			if followed = append(followed, item.Value); item.Value == 1 {
				send(r, "run", 0)
			}
		}
		assert.Equal(t, upTo(250), followed)
		assert.Equal(t, durable.Completed, r.Describe("run").Status)

		_, offsets := drain(t, numbers.Read(r.Ctx, r.Client(), "run", 0))
		rest, _ := drain(t, numbers.Follow(r.Ctx, r.Client(), "run", offsets[149]))
		assert.Equal(t, upTo(250)[150:], rest)
	})
}

func TestReadingAStreamEndsWithOneError(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			assert.NoError(t, numbers.Append(ctx, 1, 2))
			return receivePing(ctx, 0)
		}))
		rig.Start(r, flow, "run", 0)
		r.Until("run", durable.Waiting)
		ctx, cancel := context.WithCancel(r.Ctx)
		defer cancel()
		text := durable.Stream[string](numbers)
		for want, items := range map[error]iter.Seq2[durable.Item[string], error]{
			durable.ErrBadValue: text.Follow(r.Ctx, r.Client(), "run", 0),
			durable.ErrNotFound: text.Follow(r.Ctx, r.Client(), "nobody", 0),
			durable.ErrInvalid:  durable.Stream[string]{}.Read(r.Ctx, r.Client(), "run", 0),
		} {
			var errs []error
			for _, err := range items {
				errs = append(errs, err)
			}
			require.Len(t, errs, 1)
			assert.ErrorIs(t, errs[0], want)
		}
		var last error
		for _, last = range numbers.Follow(ctx, r.Client(), "run", 0) {
			cancel()
		}
		assert.ErrorIs(t, last, context.Canceled)
	})
}

func TestItemsFromParallelBranchesAppearOnceThoughAcknowledgementsAreLost(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		worker := r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, err := durable.Map(ctx, "each", upTo(10), 10, func(ctx durable.Context, i int) (int, error) {
				return 0, errors.Join(numbers.Append(ctx, 3*i), durable.Do(ctx, "work", func(ctx context.Context) error {
					var both sync.WaitGroup
					both.Go(func() { assert.NoError(t, numbers.AppendInStep(ctx, 3*i+1)) })
					both.Go(func() { assert.NoError(t, numbers.AppendInStep(ctx, 3*i+2)) })
					both.Wait()
					return nil
				}))
			})
			return 0, err
		}))
		var posts atomic.Int32
		worker.After(func(batches []*store.Batch) error {
			if slices.ContainsFunc(batches, func(b *store.Batch) bool { return len(b.Publications) > 0 }) && posts.Add(1)%2 == 0 {
				return rig.ErrCut
			}
			return nil
		})
		run := rig.Start(r, flow, "run", 0)
		values, offsets := drain(t, numbers.Follow(r.Ctx, r.Client(), "run", 0))
		rig.Result(r, run)
		assert.ElementsMatch(t, upTo(30), values)
		assert.IsIncreasing(t, offsets)
	})
}

func TestAWorkerThatLostItsRunPublishesNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		gate, refused := rig.NewGate(), make(chan error, 1)
		frozen := r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			return 0, durable.Do(ctx, "work", func(ctx context.Context) error {
				_ = gate.Pass(r.Ctx)
				refused <- errors.Join(numbers.AppendInStep(ctx, -1), durable.Progress[int]{}.Save(ctx, 1))
				return nil
			})
		}))
		run := rig.Start(r, flow, "run", 0)
		rig.Await(r, gate.Entered)
		frozen.CutOff(true)
		frozen.DeclareDead()
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) { return 0, numbers.Append(ctx, 1) }))
		rig.Result(r, run)
		frozen.CutOff(false)
		gate.Open()
		require.ErrorIs(t, rig.Await(r, refused), durable.ErrInterrupted)
		values, _ := drain(t, numbers.Read(r.Ctx, r.Client(), "run", 0))
		assert.Equal(t, []int{1}, values)
	})
}

func TestAStepDoesNotWaitForItsAppendsButItsProgressAndItsOutcomeDo(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const items = 500
		var writes atomic.Int32
		appended := make(chan struct{})
		stored := func() int { values, _ := drain(t, numbers.Read(r.Ctx, r.Client(), "run", 0)); return len(values) }
		r.Node(handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_ = durable.Do(ctx, "work", func(ctx context.Context) error {
				for i := range 2 * items {
					if assert.NoError(t, numbers.AppendInStep(ctx, i)); i == items-1 {
						close(appended)
						assert.NoError(t, durable.Progress[int]{}.Save(ctx, i))
						assert.Equal(t, items, stored())
					}
				}
				return errDeclined
			})
			return durable.Step(ctx, "count", func(context.Context) (int, error) { return stored(), nil })
		})), rig.Prepare(func(n *rig.Node) {
			n.After(func(batches []*store.Batch) error {
				if len(batches[len(batches)-1].Publications) > 0 && writes.Add(1) == 1 {
					rig.Await(r, appended) // The first write is still on its way when the step has made 500.
				}
				return nil
			})
		}))
		assert.Equal(t, 2*items, rig.Result(r, rig.Start(r, flow, "run", 0)))
		values, _ := drain(t, numbers.Read(r.Ctx, r.Client(), "run", 0))
		assert.Equal(t, upTo(2*items), values)
	})
}

func TestAStepWaitsForItsAppendsOnceAMegabyteIsUnstored(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var appended, stored, mostUnstored atomic.Int64
		r.Node(handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			return 0, durable.Do(ctx, "work", func(ctx context.Context) (err error) {
				for i := 0; i < 100 && err == nil; i++ {
					err = durable.Stream[string]{Name: "text"}.AppendInStep(ctx, strings.Repeat("x", 100_000))
					mostUnstored.Store(max(mostUnstored.Load(), appended.Add(1)-stored.Load()))
				}
				return err
			})
		})), rig.Prepare(func(n *rig.Node) {
			n.After(func(batches []*store.Batch) error {
				time.Sleep(5 * time.Millisecond)
				stored.Add(int64(len(batches[len(batches)-1].Publications)))
				return nil
			})
		}))
		rig.Result(r, rig.Start(r, flow, "run", 0))
		assert.LessOrEqual(t, mostUnstored.Load(), int64(21), "a megabyte may be in a write, and another wait for it")
	})
}

func TestWaitReturnsOnAnyEnding(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(receivePing))
		rig.Start(r, flow, "run", 0)
		ended := make(chan error, 1)
		go func() { ended <- r.Client().Wait(r.Ctx, "run") }()
		r.Until("run", durable.Waiting)
		assert.Empty(t, ended)
		require.NoError(t, r.Client().Cancel(r.Ctx, "run", ""))
		assert.NoError(t, rig.Await(r, ended))
	})
}
