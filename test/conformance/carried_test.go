package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

var (
	tenant    = durable.Carried[string]{Name: "tenant"}
	whose     = durable.Workflow[int, string]{Name: "Whose"}
	whoseLeaf = durable.Workflow[int, string]{Name: "WhoseLeaf"}
)

// stepTenant returns the tenant that a step sees, or "none".
func stepTenant(ctx durable.Context, _ int) (string, error) {
	return durable.Step(ctx, "tenant", func(ctx context.Context) (string, error) {
		name, err := tenant.From(ctx)
		if errors.Is(err, durable.ErrNotFound) {
			return "none", nil
		}
		return name, err
	})
}

func startAs(r *rig.Rig, client *durable.Client, name, uid string) *durable.Run[string] {
	r.T.Helper()
	run, err := whose.Start(tenant.With(r.Ctx, name), client, uid, 0)
	require.NoError(r.T, err)
	return run
}

func TestCarriedValuesReachStepsBranchesChildrenAndLaterRoundsAfterACrash(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		body := func(ctx durable.Context, round int) (string, error) {
			if round == 0 {
				if _, err := receivePing(ctx, 0); err != nil {
					return "", err
				}
				return "", whose.ContinueAsNew(1)
			}
			own, _ := tenant.Of(ctx)
			branch, err1 := durable.Go(ctx, "branch", func(ctx durable.Context) (string, error) { return stepTenant(ctx, 0) }).Wait(ctx)
			inherited, err2 := whoseLeaf.Call(ctx, "", 0)
			given, err3 := whoseLeaf.Call(ctx, "", 0, tenant.As("other"))
			err4 := durable.Do(ctx, "start", func(ctx context.Context) error {
				_, err := whoseLeaf.Start(ctx, durable.StepClient(ctx), "from-step", 0)
				return err
			})
			return strings.Join([]string{own, branch, inherited, given}, " "), errors.Join(err1, err2, err3, err4)
		}
		first := r.Worker(whose.Handle(body), whoseLeaf.Handle(stepTenant))
		run := startAs(r, r.Client(), "acme", "run")
		assert.True(t, startAs(r, r.Client(), "second", "run").Existed)
		r.Until("run", durable.Waiting)
		first.Crash()
		r.Worker(whose.Handle(body), whoseLeaf.Handle(stepTenant))
		send(r, "run", 1)

		assert.Equal(t, "acme acme acme other", rig.Result(r, run))
		assert.Equal(t, "acme", rig.Result(r, whoseLeaf.Run(r.Client(), "from-step")))
		assert.Equal(t, "none", rig.Result(r, rig.Start(r, whoseLeaf, "", 0)))
	})
}

func TestARetryAndAForkKeepTheRunsValuesWhoeverAsks(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var calls rig.Tally
		r.Worker(whose.Handle(func(ctx durable.Context, _ int) (string, error) {
			return durable.Step(ctx, "work", func(ctx context.Context) (string, error) {
				if calls.Add("work") == 1 {
					return "", errDeclined
				}
				return tenant.From(ctx)
			})
		}))
		run := startAs(r, r.Client(), "acme", "run")
		rig.Failure(r, run, errDeclined)
		operator := tenant.With(r.Ctx, "operator")
		require.NoError(t, r.Client().Retry(operator, "run"))
		assert.Equal(t, "acme", rig.Result(r, run))
		_, err := r.Client().Fork(operator, "run", "work", "fork")
		require.NoError(t, err)
		assert.Equal(t, "acme", rig.Result(r, whose.Run(r.Client(), "fork")))
	})
}

func TestAScheduleGivesItsValuesToEachTick(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(whose.Handle(stepTenant))
		require.NoError(t, whose.Schedule(tenant.With(r.Ctx, "acme"), r.Client(), durable.Schedule{Name: "s", Cron: "@every 1s"}, 0))
		r.Eventually("a tick", func() bool { return len(list(r, durable.Filter{})) > 0 })
		assert.Equal(t, "acme", rig.Result(r, whose.Run(r.Client(), list(r, durable.Filter{})[0].UID)))
	})
}

func TestWhatTheContextOfNewCarriesIsNoRuns(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		run, plain := rig.Start(r, whose, "", 0), r.Ctx
		r.Ctx = tenant.With(plain, "boot")
		r.Worker(whose.Handle(stepTenant))
		assert.Equal(t, "none", rig.Result(r, run))
	})
}

func TestValuesThatCannotBeCarriedRefuseTheCall(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		huge := strings.Repeat("x", 9<<10)
		for ctx, want := range map[context.Context]error{
			tenant.With(r.Ctx, huge):                               durable.ErrTooLarge,
			tenant.With(r.Ctx, "\xff"):                             durable.ErrBadValue,
			durable.Carried[func()]{Name: "f"}.With(r.Ctx, t.Fail): durable.ErrBadValue,
			durable.Carried[int]{}.With(r.Ctx, 1):                  durable.ErrInvalid,
		} {
			_, err := whose.Start(ctx, r.Client(), "", 0)
			assert.ErrorIs(t, err, want)
			assert.ErrorIs(t, whose.Schedule(ctx, r.Client(), durable.Schedule{Name: "s", Cron: "@daily"}, 0), want)
		}
		assert.Empty(t, list(r, durable.Filter{}))

		r.Worker(whose.Handle(func(ctx durable.Context, _ int) (string, error) { return whoseLeaf.Call(ctx, "", 0, tenant.As(huge)) }))
		rig.Failure(r, rig.Start(r, whose, "", 0), durable.ErrTooLarge)
	})
}

func TestAValueOfAnotherTypeFailsAStepAndStallsAFunction(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		number := durable.Carried[int]{Name: "tenant"}
		r.Worker(whose.Handle(func(ctx durable.Context, _ int) (string, error) {
			if _, err := durable.Step(ctx, "read", number.From); !errors.Is(err, durable.ErrBadValue) {
				return "the step read it", nil
			}
			number.Of(ctx)
			return "the function read it", nil
		}))
		assert.Contains(t, rig.Stall(r, startAs(r, r.Client(), "acme", ""), durable.ErrBadValue).Message, "the carried value tenant")
	})
}

func TestCarriedValuesGoThroughTheCodec(t *testing.T) {
	r := postgres(t)
	codec, err := durable.NewAESCodec(bytes.Repeat([]byte{1}, 32))
	require.NoError(t, err)
	client := r.Node(durable.Config{Codec: codec}).Client
	run := startAs(r, client, "acme-secret", "run")
	require.NoError(t, whose.Schedule(tenant.With(r.Ctx, "acme-secret"), client, durable.Schedule{Name: "s", Cron: "@yearly"}, 0))
	for _, table := range []string{"run", "schedule"} {
		assert.Equal(t, 1, count(r, "durable."+table+" t WHERE t::text LIKE '%carried%' AND t::text NOT LIKE '%acme-secret%'"), table)
	}

	keyless := r.Worker(whose.Handle(stepTenant))
	assert.Contains(t, rig.Stall(r, run, durable.ErrBadValue).Message, "the values that the run carries")
	keyless.Stop(r.Ctx)
	r.Node(durable.Config{Codec: codec, Workflows: []durable.Handler{whose.Handle(stepTenant)}})
	require.NoError(t, client.Retry(r.Ctx, "run"))
	assert.Equal(t, "acme-secret", rig.Result(r, run))
}

// tenantHandler passes on, for each line that the workflow logs, the tenant in its context.
type tenantHandler struct {
	slog.Handler
	tenants chan string
}

func (h tenantHandler) Enabled(context.Context, slog.Level) bool { return true }
func (h tenantHandler) WithAttrs([]slog.Attr) slog.Handler       { return h }

func (h tenantHandler) Handle(ctx context.Context, record slog.Record) error {
	if record.Message == "from the workflow" {
		own, _ := durable.Carried[string]{Name: "tenant"}.From(ctx)
		h.tenants <- fmt.Sprint(own, " ", ctx.Value(h))
	}
	return nil
}

func TestAWorkflowsLogHandlerSeesItsCarriedValuesAndItsInterceptors(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		handler := tenantHandler{slog.DiscardHandler, make(chan string, 1)}
		config := handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			log := ctx.Logger()
			return 0, durable.Do(ctx, "log", func(context.Context) error { log.Info("from the workflow"); return nil })
		}))
		config.Logger = slog.New(handler)
		config.Interceptors = []durable.Interceptor{{Run: func(ctx context.Context, _ *durable.Identity, next func(context.Context) error) error {
			return next(context.WithValue(ctx, handler, "intercepted"))
		}}}
		r.Node(config)
		rig.Start(r, flow, "run", 0, durable.Carried[string]{Name: "tenant"}.As("acme"))
		assert.Equal(t, "acme intercepted", rig.Await(r, handler.tenants))
	})
}
