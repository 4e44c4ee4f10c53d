package main

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
)

// withCrashes runs a test with a fresh bank for each crash.
func withCrashes(t *testing.T, test func(*testing.T, *durabletest.Env, *Bank)) {
	t.Parallel()
	shop := &Shop{}
	config := durable.Config{Workflows: []durable.Handler{Checkout.Handle(shop.Checkout)}}
	durabletest.RunWithCrashes(t, config, func(t *testing.T, env *durabletest.Env) {
		shop.bank = &Bank{}
		env.Stub("reserve", nil, nil)
		env.Stub("restock", nil, nil)
		test(t, env, shop.bank)
	})
}

func TestAnUndeliverableOrderIsRefunded(t *testing.T) {
	withCrashes(t, func(t *testing.T, env *durabletest.Env, bank *Bank) {
		run, err := Checkout.Start(env.Ctx, env.Client, "order", Order{"lamp", 40_00, "Atlantis"})
		require.NoError(t, err)
		_, err = run.Result(env.Ctx)
		require.ErrorIs(t, err, ErrUndeliverable)
		assert.Zero(t, bank.Takings())
		assert.Positive(t, env.Calls("restock"))
	})
}

func TestACancelDuringTheChargeIsRefunded(t *testing.T) {
	withCrashes(t, func(t *testing.T, env *durabletest.Env, bank *Bank) {
		durabletest.StubFunc(env, "charge", func(ctx context.Context) (any, error) {
			assert.NoError(t, bank.Charge("order", 40_00))
			<-ctx.Done() // The bank's answer never comes.
			return nil, ctx.Err()
		})
		run, err := Checkout.Start(env.Ctx, env.Client, "order", Order{"lamp", 40_00, "Paris"})
		require.NoError(t, err)
		env.Advance(time.Minute)
		require.Equal(t, 40_00, bank.Takings())
		require.NoError(t, env.Client.Cancel(env.Ctx, "order", "changed my mind"))
		_, err = run.Result(env.Ctx)
		require.ErrorIs(t, err, durable.ErrCancelled)
		assert.Zero(t, bank.Takings())
		assert.Zero(t, env.Calls("ship"))
	})
}
