package durabletest_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
)

func TestCarriedValuesReachStubsAndReplaysThroughEveryCrash(t *testing.T) {
	tenant := durable.Carried[string]{Name: "tenant"}
	bill := durable.Workflow[int, string]{Name: "Bill"}
	codec, err := durable.NewAESCodec(make([]byte, 32))
	require.NoError(t, err)
	config := durable.Config{
		Codec: codec,
		Interceptors: []durable.Interceptor{{Start: func(ctx context.Context, _ durable.StartCall, next func(context.Context) error) error {
			return next(tenant.With(ctx, "acme"))
		}}},
		Workflows: []durable.Handler{bill.Handle(func(ctx durable.Context, _ int) (string, error) {
			own, _ := tenant.Of(ctx)
			stubbed, err := durable.Step(ctx, "invoice", func(context.Context) (string, error) { return "real", nil })
			return own + " " + stubbed, err
		})},
	}
	durabletest.RunWithCrashes(t, config, func(t *testing.T, env *durabletest.Env) {
		durabletest.StubFunc(env, "invoice", tenant.From)
		run, err := bill.Start(env.Ctx, env.Client, "", 0)
		require.NoError(t, err)
		result, err := run.Result(env.Ctx)
		require.NoError(t, err)
		assert.Equal(t, "acme acme", result)
	})
}
