package conformance

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestEveryRepairRecordsWhoWhenAndWhy(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			if err := e.try(ctx, "pay", "pay", 1); err != nil {
				return 0, err
			}
			return receivePing(ctx, 0)
		})
		client, by := r.Client(), durable.By("operator")
		d.retry(by, durable.Because("retry"))
		r.Until("run", durable.Waiting)
		d.worker.Stop(r.Ctx)
		_, err := client.Fork(r.Ctx, "run", "pay", "fork", by, durable.Because("fork"))
		require.NoError(t, errors.Join(err,
			client.Pause(r.Ctx, "run", by, durable.Because("pause")), client.Pause(r.Ctx, "run", by, durable.Because("nothing changes")),
			client.Resume(r.Ctx, "run", by, durable.Because("resume")),
			client.Cancel(r.Ctx, "run", "cancel", by), client.Terminate(r.Ctx, "run", "terminate", by)))

		run := r.Describe("run")
		var actions []string
		for _, noted := range append(run.Interventions, r.Describe("fork").Interventions...) {
			actions = append(actions, string(noted.Action))
			assert.Equal(t, []string{"operator", string(noted.Action)}, []string{noted.By, noted.Reason})
			assert.WithinRange(t, noted.At, run.CreatedAt, run.UpdatedAt)
		}
		assert.Equal(t, []string{"retry", "pause", "resume", "cancel", "terminate", "fork"}, actions)
		assert.ErrorIs(t, client.Pause(r.Ctx, "fork", durable.Because(strings.Repeat("x", 5000))), durable.ErrInvalid)
	})
}

func TestBothAttemptsOfARetriedStepCanBeRead(t *testing.T) {
	t.Parallel()
	var tally rig.Tally
	config := handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
		return durable.Step(ctx, "pay", failsOnce(&tally, "pay"))
	}))
	durabletest.Run(t, config, func(t *testing.T, env *durabletest.Env) {
		_, err := flow.Start(env.Ctx, env.Client, "run", 0)
		env.Advance(3 * time.Hour)
		require.NoError(t, errors.Join(err, env.Client.Retry(env.Ctx, "run")))
		env.Advance(0)
		run, err := env.Client.Describe(env.Ctx, "run")
		require.NoError(t, err)

		pay := run.Steps[0]
		assert.Equal(t, durable.Completed, pay.Status)
		assert.Nil(t, pay.Error)
		assert.Equal(t, pay.UpdatedAt, pay.StartedAt)
		require.Len(t, pay.Earlier, 1)
		assert.ErrorIs(t, pay.Earlier[0].Error, errDeclined)
		assert.Equal(t, 3*time.Hour, pay.StartedAt.Sub(pay.Earlier[0].UpdatedAt))
		assert.ErrorIs(t, run.Interventions[0].Error, errDeclined)
	})
}

func TestRedoNamesTheFailuresThatAnEndingHasLost(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			_, _ = durable.GoStep(ctx, "optional", failsOnce(&e.Tally, "optional")).Wait(ctx)
			_ = e.try(ctx, "wire", "ann", 1)
			if e.try(ctx, "wire", "bob", 1) != nil {
				return 0, errors.New("bob is unpaid")
			}
			return 0, nil
		})
		retry := func(options ...durable.Option) error { return r.Client().Retry(r.Ctx, "run", options...) }
		assert.ErrorContains(t, retry(), `"optional", "/wire#0", "/wire#1"`)
		assert.ErrorContains(t, retry(durable.Redo("wire")), `more than once; name those to redo among: "/wire#0", "/wire#1"`)
		assert.ErrorIs(t, retry(durable.Redo("wier")), durable.ErrInvalid)

		d.retry(durable.Redo())
		rig.Failure(r, d.run, durable.ErrFailed)
		d.retry(durable.Redo("/wire#1", " /wire#1\n"))
		rig.Result(r, d.run)
		assert.Equal(t, map[string]int{"optional": 1, "ann": 1, "bob": 2}, e.All())
	})
}

func TestSignalsThatARunDidNotReadAreMarked(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		d := failUnder(r, func(ctx durable.Context, _ int) (int, error) {
			_, _ = receivePing(ctx, 0)
			err := e.try(ctx, "pay", "pay", 1)
			if err != nil {
				_, _ = receivePing(ctx, 0)
			}
			return 0, err
		}, 1, 2, 3)
		unread := func() (marks []bool) {
			for _, signal := range r.Describe("run").Signals {
				marks = append(marks, signal.Unread)
			}
			return marks
		}
		assert.Equal(t, []bool{false, false, true}, unread())
		d.retry()
		rig.Result(r, d.run)
		assert.Equal(t, []bool{false, true, true}, unread())
	})
}
