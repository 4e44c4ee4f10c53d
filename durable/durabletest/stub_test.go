package durabletest_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
)

func TestAMisspeltStubFailsTheTestAndAnUnusedOneDoesNot(t *testing.T) {
	const variable = "DURABLETEST_STUB"
	t.Parallel()
	if stub := os.Getenv(variable); stub != "" {
		durabletest.Run(t, only(func(ctx durable.Context, _ int) (int, error) {
			return 0, durable.Do(ctx, "lock-card", func(context.Context) error { return nil })
		}), func(t *testing.T, env *durabletest.Env) {
			env.Stub(stub, nil, nil)
			result(t, env, start(t, env))
		})
		return
	}
	for stub, misspelt := range map[string]bool{
		"lock_card": true, "LockCard": true, "lock-crad": true, "lock-cards": true,
		"lock-card": false, "unlock-card": false, "lock-card-2": false, "refund": false,
	} {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), variable+"="+stub)
		output, err := cmd.CombinedOutput()
		assert.Equal(t, misspelt, err != nil, stub)
		assert.Equal(t, misspelt, strings.Contains(string(output), `the step "lock-card" ran for real`), stub)
	}
}

var withdraw = durable.Update[int, int]{Name: "withdraw"}

func TestAStubStandsInForAnotherRun(t *testing.T) {
	config := only(func(ctx durable.Context, _ int) (int, error) {
		left, err := withdraw.CallFrom(ctx, "ann", 70, day)
		return left, errors.Join(err, ping.SendFrom(ctx, "bob", 1), ctx.CancelRun("cy", ""), durable.Sleep(ctx, day))
	})
	durabletest.RunWithCrashes(t, config, func(t *testing.T, env *durabletest.Env) {
		env.Stub("call withdraw on ann", 30, nil)
		env.Stub("send ping to bob", nil, nil)
		env.Stub("cancel cy", nil, nil)
		assert.Equal(t, 30, result(t, env, start(t, env)))
	})
}

func TestAStubsErrorIsARefusalUnlessItSaysThatNoAnswerCame(t *testing.T) {
	declined := &durable.Error{Code: "DECLINED"}
	for name, test := range map[string]struct {
		result      any
		given, want error
		refused     bool
	}{
		"refusal":     {nil, declined, declined, true},
		"timeout":     {nil, durable.ErrTimeout, durable.ErrTimeout, false},
		"ending":      {nil, durable.ErrEnded, durable.ErrEnded, false},
		"wrong reply": {"thirty", nil, durable.ErrBadValue, false},
	} {
		durabletest.Run(t, only(func(ctx durable.Context, _ int) (int, error) {
			_, err := withdraw.CallFrom(ctx, "ann", 70, day)
			assert.Equal(t, test.refused, errors.Is(err, durable.ErrRefused), name)
			return 0, err
		}), func(t *testing.T, env *durabletest.Env) {
			env.Stub("call withdraw on ann", test.result, test.given)
			_, err := start(t, env).Result(env.Ctx)
			assert.ErrorIs(t, err, test.want, name)
		})
	}
}

func TestACallWithNoStubIsMadeAndCounted(t *testing.T) {
	durabletest.Run(t, only(func(ctx durable.Context, _ int) (int, error) {
		return 0, ping.SendFrom(ctx, "nobody", 1)
	}), func(t *testing.T, env *durabletest.Env) {
		_, err := start(t, env).Result(env.Ctx)
		require.ErrorIs(t, err, durable.ErrNotFound)
		assert.Equal(t, 1, env.Calls("send ping to nobody"))
	})
}

func TestACallTimesOutOnAStubThatIsTooSlow(t *testing.T) {
	durabletest.Run(t, only(func(ctx durable.Context, _ int) (int, error) {
		return withdraw.CallFrom(ctx, "ann", 70, day)
	}), func(t *testing.T, env *durabletest.Env) {
		durabletest.StubFunc(env, "call withdraw on ann", func(ctx context.Context) (int, error) {
			select {
			case <-time.After(2 * day):
				return 30, nil
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		})
		began := time.Now()
		_, err := start(t, env).Result(env.Ctx)
		require.ErrorIs(t, err, durable.ErrTimeout)
		assert.WithinDuration(t, began.Add(day), time.Now(), time.Minute)
	})
}
