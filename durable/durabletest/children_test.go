package durabletest_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
)

func TestWhatAWorkflowDoesToRunsSurvivesEveryCrashAndReplays(t *testing.T) {
	manager, sleeper := durable.Workflow[int, string]{Name: "Manager"}, durable.Workflow[int, int]{Name: "Sleeper"}
	note := durable.Signal[int]{Name: "note"}
	config := durable.Config{Workflows: []durable.Handler{
		sleeper.Handle(func(ctx durable.Context, hours int) (int, error) {
			return hours, durable.Sleep(ctx, time.Duration(hours)*time.Hour)
		}),
		manager.Handle(func(ctx durable.Context, round int) (string, error) {
			if round == 0 {
				_, err := sleeper.Child(ctx, "found", 9)
				_, other := sleeper.Child(ctx, "left open", 9, durable.OnParentEnd(durable.CancelChild))
				if err := errors.Join(err, other, ctx.SetLabels(map[string]string{"stage": "one"})); err != nil {
					return "", err
				}
				return "", manager.ContinueAsNew(1)
			}
			stages := ctx.Labels()["stage"]
			branch := durable.Go(ctx, "branch", func(ctx durable.Context) (int, error) { return sleeper.Call(ctx, "of the branch", 9) })
			found, err := sleeper.FindChild(ctx, "found")
			if err != nil {
				return "", err
			}
			err = errors.Join(durable.Sleep(ctx, time.Hour), found.Cancel(ctx), branch.Cancel(ctx),
				note.SendFrom(ctx, "stranger", 1), ctx.CancelRun("stranger", ""), ctx.SetLabels(map[string]string{"stage": "two"}))
			_, _ = durable.All(ctx, found, branch)
			return stages + " " + ctx.Labels()["stage"], err
		}),
	}}
	durabletest.RunWithCrashes(t, config, func(t *testing.T, env *durabletest.Env) {
		_, err := sleeper.Start(env.Ctx, env.Client, "stranger", 9)
		require.NoError(t, err)
		run, err := manager.Start(env.Ctx, env.Client, "manager", 0)
		require.NoError(t, err)
		stages, err := run.Result(env.Ctx)
		require.NoError(t, err)
		assert.Equal(t, "one two", stages)
		for _, uid := range []string{"found", "left open", "of the branch", "stranger"} {
			_, err := sleeper.Run(env.Client, uid).Result(env.Ctx)
			assert.ErrorIs(t, err, durable.ErrCancelled, uid)
		}
		stranger, err := env.Client.Describe(env.Ctx, "stranger")
		require.NoError(t, err)
		assert.Len(t, stranger.Signals, 1)
	})
}

func TestMoreChildrenThanSlotsAreAllStartedAtOnce(t *testing.T) {
	const children = 400
	config := durable.Config{Workflows: []durable.Handler{
		flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			ages, err := durable.Map(ctx, "all", make([]int, children), children, func(ctx durable.Context, _ int) (int, error) { return child.Call(ctx, "", 0) })
			return slices.Max(append(ages, 0)), err
		}),
		child.Handle(func(ctx durable.Context, _ int) (int, error) {
			err := durable.Do(ctx, "work", func(context.Context) error { time.Sleep(time.Second); return nil })
			return int(ctx.StartedAt().UnixMilli()), err
		}),
	}}
	durabletest.Run(t, config, func(t *testing.T, env *durabletest.Env) {
		began := time.Now()
		latest, err := start(t, env).Result(env.Ctx)
		require.NoError(t, err)
		assert.Equal(t, int(began.UnixMilli()), latest)
	})
}
