package conformance

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestAWorkflowCancelsAnotherRunOnceThroughFaultsRetriesAndForks(t *testing.T) {
	throughFaults(t, "cancel target", func(t *testing.T, r *rig.Rig, work func(...durable.Handler)) {
		var calls rig.Tally
		// No worker has the target, so the first cancel ends it, and a second would be refused.
		rig.Start(r, child, "target", 0)
		work(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			err := durable.Do(ctx, "flaky", func(context.Context) error {
				if calls.Add("flaky") == 1 {
					return errDeclined
				}
				return nil
			})
			assert.NoError(t, ctx.CancelRun("target\n", "replaced"))
			_, _ = durable.Step(ctx, "after", give(0))
			return 0, err
		}))
		run := rig.Start(r, flow, "run", 0)
		_ = rig.Failure(r, run, errDeclined)
		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		rig.Result(r, run)
		rig.Result(r, fork(r, "run", "after", "fork"))
		target := r.Until("target", durable.Cancelled)
		assert.Equal(t, []string{"run", "replaced"}, []string{target.Cancel.By, target.Cancel.Reason})
		assert.Len(t, target.Interventions, 1)
	})
}

func TestAWorkflowsCancelThatIsRefusedStaysRefused(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Node(handlers(child.Handle(echo), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			assert.ErrorIs(t, ctx.CancelRun("later", ""), durable.ErrNotFound)
			assert.ErrorIs(t, ctx.CancelRun("ended", ""), durable.ErrEnded)
			for _, err := range []error{
				ctx.CancelRun(ctx.UID(), ""), ctx.CancelRun("", ""), ctx.CancelRun("later", strings.Repeat("x", 5000)),
				ctx.CancelRun("later", "", durable.By("\x00")), ctx.CancelRun("later", "", durable.Delay(time.Second)),
			} {
				assert.ErrorIs(t, err, durable.ErrInvalid)
			}
			_, err := receivePing(ctx, 0)
			assert.ErrorIs(t, ctx.CancelRun("later", ""), durable.ErrCancelled)
			return 0, errors.Join(err, ctx.WithoutCancel().CancelRun("later", "as clean-up", durable.By("ann")))
		})), rig.NoCache)
		rig.Result(r, rig.Start(r, child, "ended", 0))
		rig.Start(r, flow, "run", 0)
		r.Until("run", durable.Waiting)
		rig.Start(r, child, "later", 0, durable.Delay(time.Hour))
		require.NoError(t, r.Client().Cancel(r.Ctx, "run", ""))
		cancel := r.Until("later", durable.Cancelled).Cancel
		assert.Equal(t, []string{"ann", "as clean-up"}, []string{cancel.By, cancel.Reason})
	})
}
