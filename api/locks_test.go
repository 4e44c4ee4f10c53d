package api_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
)

func TestARunSaysWhichLockTurnOrRateItWaitsFor(t *testing.T) {
	t.Parallel()
	pay := durable.Workflow[int, int]{Name: "Pay"}
	handlers := []durable.Handler{pay.Handle(func(ctx durable.Context, _ int) (int, error) {
		return 0, durable.Lock{Name: "account"}.Hold(ctx, "42", durable.Forever, func(ctx durable.Context) error {
			_, err := durable.Signal[int]{Name: "go"}.Receive(ctx, durable.Forever)
			return err
		})
	})}
	client, err := durable.NewInMemory(t.Context(), durable.Config{Workflows: handlers})
	require.NoError(t, err)
	defer client.Stop(t.Context())
	s := mount(t, api.Config{Backend: api.NewLibrary(client, handlers)})
	waitsFor := func(uid string, want wire.Condition, options ...durable.Option) {
		_, err := pay.Start(t.Context(), client, uid, 0, options...)
		require.NoError(t, err)
		assert.EventuallyWithT(t, func(c *assert.CollectT) {
			assert.Equal(c, []wire.Condition{want}, s.await(uid, durable.Waiting).WaitingOn)
		}, time.Minute, time.Millisecond)
	}
	turn, rate := durable.OneAtATime("ada", durable.OverlapWait), durable.Throttle("ada", 1, time.Hour)
	waitsFor("first", wire.Condition{Kind: wire.OnSignal, Name: "go"}, turn, rate)
	waitsFor("second", wire.Condition{Kind: wire.OnLock, Name: "account/42", HeldBy: "first"})
	waitsFor("third", wire.Condition{Kind: wire.OnTurn, Name: "Pay/ada", HeldBy: "first"}, turn)
	waitsFor("fourth", wire.Condition{Kind: wire.OnRate, Name: "Pay/ada"}, rate)
}
