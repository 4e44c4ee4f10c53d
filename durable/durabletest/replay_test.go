package durabletest_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
)

// script is a workflow made of words, which adds up what they give.
func script(words string) durable.Config {
	return only(func(ctx durable.Context, sum int) (int, error) {
		for word := range strings.FieldsSeq(words) {
			var n int
			var err error
			switch name, kind, _ := strings.Cut(word, ":"); kind {
			case "signal":
				n, err = ping.Receive(ctx, durable.Forever)
			case "sleep":
				err = durable.Sleep(ctx, day)
			case "text":
				_, err = durable.Step(ctx, name, give("text"))
			case "once":
				n, err = durable.Step(ctx, name, give(10), durable.AtMostOnce())
			case "patched":
				if ctx.Patched(name) {
					n, err = durable.Step(ctx, name, give(1000))
				}
			case "plus":
				n = 1
			default:
				n, err = durable.Step(ctx, name, give(1))
			}
			if sum += n; err != nil {
				return 0, err
			}
		}
		return sum, nil
	})
}

// recorded returns a run's history while it waits and once it has ended, each by way of a file.
func recorded(t *testing.T, config durable.Config) (open, ended *durable.History) {
	path := filepath.Join(t.TempDir(), "history.json")
	durabletest.Run(t, config, func(t *testing.T, env *durabletest.Env) {
		export := func() *durable.History {
			env.Advance(0)
			history, err := env.Client.Export(env.Ctx, "run")
			require.NoError(t, err)
			text, err := json.Marshal(history)
			require.NoError(t, errors.Join(err, os.WriteFile(path, text, 0o600)))
			return durabletest.LoadHistory(t, path)
		}
		start(t, env)
		open = export()
		require.NoError(t, ping.Send(env.Ctx, env.Client, "run", 100))
		ended = export()
	})
	return open, ended
}

func TestReplayTellsHarmlessChangesFromHarmfulOnes(t *testing.T) {
	t.Parallel()
	open, ended := recorded(t, script("a pay:once :signal b"))
	for _, c := range []struct{ code, open, ended string }{
		{"a pay:once :signal b", "", ""},
		{"pay:once a :signal b", "", ""},
		{"a new:patched pay:once :signal b", "", ""},
		{"a stubbed pay:once :signal b", "", ""},
		{"a pay:once :signal b c", "", "would now go on to step \"c\", which the history lacks"},
		{"a pay:once :signal b :plus", "", "it had completed with 112, and now has completed with 113"},
		{"a :sleep pay:once :signal b", "", "would now go on to a sleep"},
		{"pay:once :signal b", "", "it had completed with 112, and now has completed with 111"},
		{"renamed pay:once :signal b", `durable.Was("a")`, `durable.Was("a")`},
		{"a charge:once :signal b", `the recorded step "pay" is not reached`, `the recorded step "pay" is not reached`},
		{"a:text pay:once :signal b", "doesn't decode as string", "doesn't decode as string"},
	} {
		t.Run(c.code, func(t *testing.T) {
			durabletest.Run(t, script(c.code), func(t *testing.T, env *durabletest.Env) {
				env.Stub("stubbed", 0, nil)
				for history, want := range map[*durable.History]string{open: c.open, ended: c.ended} {
					if err := env.Replay(history); want == "" {
						assert.NoError(t, err, history.Status)
					} else {
						assert.ErrorContains(t, err, want, history.Status)
					}
				}
			})
		})
	}
}

func TestABranchThatWasCutShortIsNoDifference(t *testing.T) {
	t.Parallel()
	durabletest.RunWithCrashes(t, only(func(ctx durable.Context, _ int) (int, error) {
		return durable.Go(ctx, "with a time limit", func(ctx durable.Context) (int, error) {
			slow := durable.Go(ctx, "slow", func(ctx durable.Context) (int, error) { return 0, durable.Sleep(ctx, 2*day) })
			return durable.Race(ctx, "limit", slow, durable.After(day))
		}).Wait(ctx)
	}), func(t *testing.T, env *durabletest.Env) { assert.Equal(t, 1, result(t, env, start(t, env))) })
}

func TestReplayCallsNoStepsFunction(t *testing.T) {
	t.Parallel()
	open, _ := recorded(t, script(":signal"))
	durabletest.Run(t, only(func(ctx durable.Context, _ int) (int, error) {
		return 0, durable.Do(ctx, "new", func(context.Context) error { t.Error("the step ran"); return nil })
	}), func(t *testing.T, env *durabletest.Env) { assert.NoError(t, env.Replay(open)) })
}

func TestReplayRefusesWhatItCannotJudge(t *testing.T) {
	t.Parallel()
	open, _ := recorded(t, script(":signal"))
	open.Workflow = "Other"
	durabletest.Run(t, script(""), func(t *testing.T, env *durabletest.Env) {
		assert.ErrorContains(t, env.Replay(open), "Other, which is not in Config.Workflows")
		assert.ErrorContains(t, env.Replay(&durable.History{}), "did not come from Client.Export")
		assert.Error(t, env.Replay(nil))
	})
}
