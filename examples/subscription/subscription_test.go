package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
)

// subscribed runs a test of a customer who has just taken the basic plan.
func subscribed(t *testing.T, pass func(*testing.T, durable.Config, func(*testing.T, *durabletest.Env)), test func(*testing.T, *durabletest.Env, *Bank)) {
	t.Parallel()
	billing := &Billing{}
	pass(t, durable.Config{Workflows: []durable.Handler{billing.Handler()}}, func(t *testing.T, env *durabletest.Env) {
		billing.bank = &Bank{}
		_, err := Subscribe.Start(env.Ctx, env.Client, "ann", Subscription{Next: Basic})
		require.NoError(t, err)
		test(t, env, billing.bank)
	})
}

func TestFiveYearsAreBilledAsTheirPlansWereChosen(t *testing.T) {
	subscribed(t, durabletest.Run, func(t *testing.T, env *durabletest.Env, bank *Bank) {
		for _, plan := range []Plan{Pro, Basic, None} {
			env.Advance(20*period + day)
			_, err := ChangePlan.Call(env.Ctx, env.Client, "ann", plan)
			require.NoError(t, err)
		}
		_, err := Subscribe.Run(env.Client, "ann").Result(env.Ctx)
		require.NoError(t, err)
		const upgradeFor29Days = 29_00
		assert.Equal(t, 21*prices[Basic]+upgradeFor29Days+20*prices[Pro]+20*prices[Basic], bank.Takings())

		run, err := env.Client.Describe(env.Ctx, "ann")
		require.NoError(t, err)
		assert.Less(t, len(run.Steps), 110)
	})
}

func TestAnUpgradeIsChargedOnceThroughCrashesAndRepeats(t *testing.T) {
	subscribed(t, durabletest.RunWithCrashes, func(t *testing.T, env *durabletest.Env, bank *Bank) {
		env.Advance(10 * day)
		for range 2 {
			change, err := ChangePlan.Call(env.Ctx, env.Client, "ann", Pro, durable.IdempotencyKey("form"))
			require.NoError(t, err)
			assert.Equal(t, 20_00, change.Charged)
		}
		assert.Equal(t, 30_00, bank.Takings())
	})
}

func TestARefusedChangeChangesNothingAndADeadCardEndsIt(t *testing.T) {
	subscribed(t, durabletest.Run, func(t *testing.T, env *durabletest.Env, bank *Bank) {
		env.Advance(day)
		bank.Decline()
		for plan, refusal := range map[Plan]error{"gold": ErrNoSuchPlan, Basic: ErrSamePlan, Pro: ErrDeclined} {
			_, err := ChangePlan.Call(env.Ctx, env.Client, "ann", plan)
			require.ErrorIs(t, err, refusal)
		}
		current, _, err := Current.Get(env.Ctx, env.Client, "ann")
		require.NoError(t, err)
		assert.Equal(t, Basic, current.Plan)

		_, err = Subscribe.Run(env.Client, "ann").Result(env.Ctx)
		require.ErrorIs(t, err, ErrDeclined)
		assert.Equal(t, 1+4, env.Calls("renew"))
	})
}
