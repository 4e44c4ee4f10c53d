package durabletest_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
)

func TestARunForEachCustomerSurvivesEveryCrash(t *testing.T) {
	account := durable.Workflow[int, int]{Name: "Account"}
	config := only(func(ctx durable.Context, _ int) (int, error) {
		return withdraw.CallFrom(ctx, "ann", 5, day, account.OrStart(100))
	})
	// Each run answers one call, takes the fees that come soon after, and leaves its balance to the next.
	config.Workflows = append(config.Workflows, account.Handle(func(ctx durable.Context, balance int) (int, error) {
		if last, found, err := account.LastResult(ctx); err != nil {
			return 0, err
		} else if found {
			balance = last
		}
		call, err := withdraw.Receive(ctx, durable.Forever)
		if err != nil {
			return 0, err
		}
		answered := call.Reply(ctx, balance-call.Request)
		fees, err := ping.Debounce(ctx, time.Minute, time.Hour)
		return balance - call.Request - len(fees), errors.Join(answered, err)
	}))
	durabletest.RunWithCrashes(t, config, func(t *testing.T, env *durabletest.Env) {
		for range 2 {
			left, err := withdraw.Call(env.Ctx, env.Client, "ann", 70, account.OrStart(100), durable.IdempotencyKey("order"))
			require.NoError(t, err)
			assert.Equal(t, 30, left)
		}
		for i := range 2 {
			require.NoError(t, ping.Send(env.Ctx, env.Client, "ann", 0, durable.IdempotencyKey(strconv.Itoa(i))))
		}
		assert.Equal(t, 23, result(t, env, start(t, env)))
	})
}
