package conformance

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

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
				refused <- numbers.AppendInStep(ctx, -1)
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
