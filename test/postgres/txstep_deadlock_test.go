package postgres

import (
	"context"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestOneOfTwoTxStepsThatSignalEachOthersRunGivesWay(t *testing.T) {
	r := parallel(t)
	send, commit := rig.NewGate(), rig.NewGate()
	// With this CallTimeout, steps that waited for each other until it passed would outlast the test.
	r.Node(durable.Config{CallTimeout: 2 * rig.Patience, Workflows: []durable.Handler{flow.Handle(func(ctx durable.Context, me int) (int, error) {
		if err := durable.TxDo(ctx, "greet", func(ctx context.Context, tx pgx.Tx) error {
			if err := send.Pass(ctx); err != nil {
				return err
			}
			if err := ping.SendTx(ctx, durable.StepClient(ctx), tx, strconv.Itoa(1-me), me); err != nil {
				return err
			}
			return commit.Pass(ctx)
		}); err != nil {
			return 0, err
		}
		return receivePing(ctx, me)
	})}})
	runs := []*durable.Run[int]{rig.Start(r, flow, "0", 0), rig.Start(r, flow, "1", 1)}
	for _, gate := range []*rig.Gate{send, commit} {
		rig.Await(r, gate.Entered)
		rig.Await(r, gate.Entered)
		gate.Open()
	}
	for me, run := range runs {
		assert.Equal(t, 1-me, rig.Result(r, run))
		assert.Len(t, r.Describe(strconv.Itoa(me)).Signals, 1)
	}
}
