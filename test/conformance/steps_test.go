package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestRecordedStepsDoNotRunAgainAfterACrash(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		gate, keys := rig.NewGate(), make(chan string, 2)
		handler := flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			first, _ := durable.Step(ctx, "count", tally.Step("first"))
			second, _ := durable.Step(ctx, "count", tally.Step("second"))
			return first + second, durable.Do(ctx, "slow", func(ctx context.Context) error {
				keys <- durable.StepKey(ctx)
				return gate.Pass(ctx)
			})
		})
		doomed := r.Worker(handler)
		run := rig.Start(r, flow, "run", 0)
		rig.Await(r, gate.Entered)
		doomed.Crash()
		r.Worker(handler)
		rig.Await(r, gate.Entered)
		gate.Open()

		assert.Equal(t, 2, rig.Result(r, run))
		assert.Equal(t, map[string]int{"first": 1, "second": 1}, tally.All())
		key := <-keys
		assert.Len(t, key, 36)
		assert.Equal(t, key, <-keys, "the repeated step has the same idempotency key")
	})
}

func TestAnInterruptedAtMostOnceStepMayHaveRun(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		gate := rig.NewGate()
		handler := flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			return 0, durable.Do(ctx, "pay", gate.Pass, durable.AtMostOnce())
		})
		doomed := r.Worker(handler)
		run := rig.Start(r, flow, "run", 0)
		rig.Await(r, gate.Entered)
		assert.Equal(t, durable.Running, r.Describe("run").Steps[0].Status, "it is recorded before it is attempted")
		doomed.Crash()
		r.Worker(handler)

		assert.Equal(t, "pay", rig.Failure(r, run, durable.ErrMayHaveRun).Step)
		assert.Empty(t, gate.Entered)
	})
}

func TestRetryPolicy(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		retry := durable.Retry(durable.RetryPolicy{Attempts: 3, Delay: 5 * time.Millisecond})
		failing := func(name string, err error) func(context.Context) error {
			return func(context.Context) error { tally.Add(name); return err }
		}
		r.Node(durable.Config{Workflows: []durable.Handler{flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			assert.ErrorIs(t, durable.Do(ctx, "exhausted", failing("exhausted", errDeclined), retry), errDeclined)
			assert.ErrorIs(t, durable.Do(ctx, "refused", failing("refused", durable.Refuse(errDeclined)), retry), errDeclined)
			assert.ErrorIs(t, durable.Do(ctx, "plain", failing("plain", errors.New("no"))), durable.ErrFailed)
			assert.ErrorIs(t, durable.Do(ctx, "slow", func(ctx context.Context) error {
				tally.Add("slow")
				<-ctx.Done()
				return ctx.Err()
			}, retry, durable.Timeout(time.Millisecond)), durable.ErrTimeout)
			return durable.Step(ctx, "flaky", func(ctx context.Context) (int, error) {
				if tally.Add("flaky") < 3 {
					return 0, errors.New("not yet")
				}
				return durable.StepAttempt(ctx), nil
			}, retry)
		})}}, rig.NoCache)

		assert.Equal(t, 3, rig.Result(r, rig.Start(r, flow, "run", 0)))
		assert.Equal(t, map[string]int{"exhausted": 3, "refused": 1, "plain": 1, "slow": 3, "flaky": 3}, tally.All())
		exhausted := r.Describe("run").Steps[0]
		assert.Equal(t, 3, exhausted.Attempts)
		assert.GreaterOrEqual(t, exhausted.UpdatedAt.Sub(exhausted.StartedAt), 15*time.Millisecond, "5 ms, then 10")
	})
}

type customError struct{}

func (customError) Error() string { return "" }

func TestErrorsAnswerAlikeFirstOnReplayAndElsewhere(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		type answers struct {
			Failed, IsDeclined, AsCustom bool
			Error                        durable.Error
		}
		ask := func(err error) answers {
			a := answers{Failed: err != nil, IsDeclined: errors.Is(err, errDeclined), AsCustom: errors.As(err, new(customError))}
			if failure, ok := errors.AsType[*durable.Error](err); ok {
				a.Error = *failure
			}
			return a
		}
		detailed := &durable.Error{Code: errDeclined.Code, Message: "no funds", Details: json.RawMessage(`{"short": 9007199254740993}`)}
		causes := []error{fmt.Errorf("charging: %w", detailed), customError{}, errors.New("nul \x00 and \xff")}
		seen := make(chan answers, 2*len(causes))
		r.Node(durable.Config{Workflows: []durable.Handler{flow.Handle(func(ctx durable.Context, i int) (int, error) {
			err := durable.Do(ctx, "charge", func(context.Context) error { return causes[i] })
			seen <- ask(err)
			_, _ = ping.Receive(ctx, durable.Forever)
			return 0, err
		})}}, rig.NoCache)

		for i, want := range []answers{
			{true, true, false, durable.Error{Code: "DECLINED", Message: "charging: no funds", Step: "charge", Details: json.RawMessage(`{"short":9007199254740993}`)}},
			{true, false, false, durable.Error{Code: "ERROR", Step: "charge"}},
			{true, false, false, durable.Error{Code: "ERROR", Message: "nul \x00 and \uFFFD", Step: "charge"}},
		} {
			run := rig.Start(r, flow, "", i)
			assert.Equal(t, want, rig.Await(r, seen), "first execution")
			r.Until(run.UID, durable.Waiting)
			require.NoError(t, ping.Send(r.Ctx, r.Client(), run.UID, 0))
			assert.Equal(t, want, rig.Await(r, seen), "replay")
			_, err := run.Result(r.Ctx)
			assert.Equal(t, want, ask(err), "another process")
		}
	})
}

func TestAPanicIsRecordedWithItsStackAndNeighboursCarryOn(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		explode := func(context.Context) (int, error) { panic("boom") }
		r.Worker(flow.Handle(func(ctx durable.Context, where int) (int, error) {
			switch where {
			case 0:
				return explode(context.Background())
			case 1:
				return durable.Step(ctx, "step", explode, durable.Retry(durable.RetryPolicy{}))
			case 2:
				return durable.Go(ctx, "branch", func(durable.Context) (int, error) { return explode(context.Background()) }).Wait(ctx)
			case 3:
				runtime.Goexit()
			case 4:
				return durable.Step(ctx, "typed nil", func(context.Context) (int, error) { return 0, (*durable.Error)(nil) })
			case 5:
				return 0, fmt.Errorf("wrapped: %w", (*url.Error)(nil))
			}
			return where, nil
		}))
		// A step's panic is its failure. The body's stalls the run.
		panics := func(where int) *durable.Error {
			if where == 1 || where == 4 {
				return rig.Failure(r, rig.Start(r, flow, "", where), durable.ErrPanic)
			}
			return rig.Stall(r, rig.Start(r, flow, "", where), durable.ErrPanic)
		}
		for where := range 3 {
			failure := panics(where)
			assert.Contains(t, failure.Message, "boom")
			assert.Contains(t, string(failure.Details), "steps_test.go")
		}
		for where := 3; where <= 5; where++ {
			_ = panics(where)
		}
		assert.Equal(t, 6, rig.Result(r, rig.Start(r, flow, "", 6)))
	})
}

func TestValuesComeBackExactly(t *testing.T) {
	type value struct {
		Text  string
		Bytes []byte
		Big   int64
		Float float64
		Loose map[string]any
	}
	want := value{
		"nul \x00 <tag> \u2028 \uFFFD \\ufffd 🙂 '; DROP TABLE run; --", []byte{0, 255}, math.MaxInt64, 0.1 + 0.2,
		map[string]any{"n": json.Number("123456789012345678901234567890.10")},
	}
	echo, carry := durable.Workflow[value, []value]{Name: "Echo"}, durable.Signal[value]{Name: "carry"}
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Node(durable.Config{Workflows: []durable.Handler{echo.Handle(func(ctx durable.Context, in value) ([]value, error) {
			stepped, _ := durable.Step(ctx, "step", func(context.Context) (value, error) { return in, nil })
			signalled, err := carry.Receive(ctx, durable.Forever)
			return []value{in, stepped, signalled}, err
		})}}, rig.NoCache)
		run := rig.Start(r, echo, "run/with 🙂 'quotes'", want)
		r.Until(run.UID, durable.Waiting)
		require.NoError(t, carry.Send(r.Ctx, r.Client(), run.UID, want))
		assert.Equal(t, []value{want, want, want}, rig.Result(r, run))
	})
}

func TestAValueThatCannotBeStoredFailsOnlyItsOwnStep(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		huge := strings.Repeat("x", durabletype.MaxPayload)
		values := []any{math.NaN(), make(chan int), map[string]string{"k": "\xff"}, huge}
		r.Worker(flow.Handle(func(ctx durable.Context, i int) (int, error) {
			_, err := durable.Step(ctx, "step", func(context.Context) (any, error) { return values[i], nil }, durable.Retry(durable.RetryPolicy{}))
			return 0, err
		}))
		for i, code := range []error{durable.ErrBadValue, durable.ErrBadValue, durable.ErrBadValue, durable.ErrTooLarge} {
			assert.Equal(t, "step", rig.Failure(r, rig.Start(r, flow, "", i), code).Step)
		}
		_, err := durable.Workflow[string, int]{Name: "Flow"}.Start(r.Ctx, r.Client(), "big", huge)
		require.ErrorIs(t, err, durable.ErrTooLarge)
		_, err = r.Client().Describe(r.Ctx, "big")
		assert.ErrorIs(t, err, durable.ErrNotFound)
	})
}

func TestMisusingAContextIsAClearError(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			inStep := durable.Do(ctx, "outer", func(context.Context) error { return durable.Sleep(ctx, 0) })
			assert.ErrorIs(t, inStep, durable.ErrMisuse)
			assert.ErrorContains(t, inStep, "inside a step")

			elsewhere := make(chan error)
			go func() { elsewhere <- durable.Sleep(ctx, 0) }()
			assert.ErrorContains(t, <-elsewhere, "another goroutine")

			assert.ErrorIs(t, durable.Sleep(durable.Context{}, 0), durable.ErrMisuse)
			assert.ErrorContains(t, durable.Do(ctx, "step", nil, durable.Delay(time.Second)), "Delay doesn't apply to a step")
			assert.ErrorIs(t, durable.Do(ctx, "step", nil, durable.AtMostOnce(), durable.Retry(durable.RetryPolicy{})), durable.ErrInvalid)
			return 1, nil
		}))
		assert.Equal(t, 1, rig.Result(r, rig.Start(r, flow, "", 0)))
	})
}

func TestUnwindingCannotBeSwallowedAndRunsNoDeferredStep(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		r.Node(durable.Config{Workflows: []durable.Handler{flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			defer tally.Add("unwound")
			defer func() {
				_ = recover()
				_, _ = durable.Step(ctx, "deferred", tally.Step("deferred"))
			}()
			n, err := ping.Receive(ctx, durable.Forever)
			tally.Add("went on")
			return n, err
		})}}, rig.NoCache)
		run := rig.Start(r, flow, "run", 0)
		r.Eventually("it is evicted", func() bool { return tally.Get("unwound") == 1 })
		assert.Equal(t, map[string]int{"unwound": 1}, tally.All())

		require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 7))
		assert.Equal(t, 7, rig.Result(r, run))
		assert.Equal(t, map[string]int{"unwound": 2, "went on": 1, "deferred": 1}, tally.All())
	})
}
