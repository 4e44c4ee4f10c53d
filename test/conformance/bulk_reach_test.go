package conformance

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestABulkActionFollowsItsRunWhenTheUIDIsStartedAgain(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		// One more run than is acted on at once, so that the oldest has its turn after the others.
		const runs = 17
		restarted := make(chan struct{})
		var calls atomic.Int32
		r.Node(durable.Config{Workflows: []durable.Handler{flow.Handle(asTold)}, ActInBulk: func(ctx context.Context, call durable.BulkCall) error {
			calls.Add(1)
			<-restarted
			return r.Client().Delete(context.WithoutCancel(ctx), call.UID)
		}})
		rig.Result(r, rig.Start(r, flow, "customer", 0))
		startMany(r, runs-1, 0, durable.Completed)
		id := startBulk(r, flows, durable.BulkRequest{Action: durable.BulkDelete})
		r.Eventually("the others are being acted on", func() bool { return calls.Load() >= runs-1 })
		rig.Result(r, rig.Start(r, flow, "customer", 0, durable.StartAgain()))
		close(restarted)

		assert.Equal(t, "completed: 17 done, 0 refused, of 17", tally(untilOver(r, id)))
		assert.Equal(t, []string{"customer"}, found(r, r.Client(), durable.Filter{}))
	})
}

func TestABulkActionStopsAtTheCountThatWasConfirmed(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		gone := make(chan struct{})
		actor := r.Node(durable.Config{Workflows: []durable.Handler{child.Handle(echo)}, ActInBulk: func(ctx context.Context, call durable.BulkCall) error {
			<-gone
			return r.Client().Terminate(context.WithoutCancel(ctx), call.UID, "")
		}})
		absent := durable.Workflow[int, int]{Name: "Absent"}
		for i := range 3 {
			rig.Start(r, absent, fmt.Sprint("absent ", i), 0)
		}
		worker := r.Node(durable.Config{Workflows: []durable.Handler{flow.Handle(receivePing)}, ActInBulk: func(context.Context, durable.BulkCall) error {
			return durable.ErrUnavailable
		}})
		startMany(r, 3, 0, durable.Waiting)
		unserved := durable.Filter{Unserved: true}
		untilUnserved := func(runs int) {
			r.Eventually(fmt.Sprint(runs, " are unserved"), func() bool {
				counts, err := actor.Count(r.Ctx, unserved, "")
				return err == nil && counts.Total == runs
			})
		}
		untilUnserved(3)
		bulk, err := actor.StartBulk(r.Ctx, unserved, durable.BulkRequest{Action: durable.BulkTerminate, Rate: 2}, 3)
		require.NoError(t, err)
		// As in a deploy: for a while, every run is unserved.
		worker.Stop(r.Ctx)
		untilUnserved(6)
		close(gone)

		bulk = untilOver(r, bulk.ID)
		assert.Equal(t, "stopped: 3 done, 0 refused, of 3", tally(bulk))
		assert.Contains(t, bulk.StoppedBy, "confirmed")
		assert.Len(t, list(r, durable.Filter{Workflow: flow.Name, Statuses: []durable.Status{durable.Waiting}}), 3)
	})
}

func TestABulkActionsIDIsNotTakenForAnotherRequest(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		start := func(customer, signal string, age time.Duration) error {
			filter := durable.Filter{Labels: map[string]string{"customer": customer}, CreatedBefore: time.Now().Add(-age)}
			_, err := r.Client().StartBulk(r.Ctx, filter, durable.BulkRequest{ID: "nightly", Action: durable.BulkSignal, Signal: signal}, 0)
			return err
		}
		require.NoError(t, start("acme", "ping", time.Hour))
		assert.NoError(t, start("acme", "Ping", time.Hour-time.Minute), "an age is another time at each try")
		assert.ErrorIs(t, start("zenith", "ping", time.Hour), durable.ErrConflict)
		assert.ErrorIs(t, start("acme", "pong", time.Hour), durable.ErrConflict)
	})
}

func TestAClientLeavesBulkActionsToTheWorkersOnceThereAreAny(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		startMany(r, 4, 0, durable.Queued)
		untilOver(r, startBulk(r, flows, durable.BulkRequest{Action: durable.BulkPause}))

		r.Node(durable.Config{Workflows: []durable.Handler{child.Handle(echo)}, ActInBulk: func(context.Context, durable.BulkCall) error {
			return durable.ErrConflict.Withf("the program's own check")
		}})
		assert.Equal(t, "completed: 0 done, 4 refused, of 4", tally(untilOver(r, startBulk(r, flows, durable.BulkRequest{Action: durable.BulkTerminate, Rate: 2}))))
	})
}

func TestABulkPauseIsUndoneWithoutReleasingARunThatWasPausedOtherwise(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const id = `<"ours">`
		client := r.Client()
		paused := func(filter durable.Filter) string { return strings.Join(found(r, client, filter), ",") }
		startMany(r, 4, 0, durable.Queued)
		require.NoError(t, client.Pause(r.Ctx, "run 0", durable.By("ann"), durable.Because(`"action":"pause","by":"bob"`)))
		untilOver(r, startBulk(r, flows, durable.BulkRequest{ID: id, Action: durable.BulkPause, By: "bob"}))
		require.NoError(t, client.Resume(r.Ctx, "run 1"))
		require.NoError(t, client.Pause(r.Ctx, "run 1"))
		rig.Start(r, flow, "later", 0)

		assert.Equal(t, "run 0,run 1,run 2,run 3", paused(durable.Filter{Paused: true}))
		assert.Equal(t, "run 0", paused(durable.Filter{PausedBy: "ann"}))
		assert.Empty(t, paused(durable.Filter{PausedBy: "bob"}))
		resume := durable.BulkRequest{Action: durable.BulkResume}
		assert.Equal(t, "completed: 2 done, 0 refused, of 2", tally(untilOver(r, startBulk(r, durable.Filter{PausedBy: id}, resume))))
		assert.Equal(t, "run 0,run 1", paused(durable.Filter{Paused: true}))
		assert.Empty(t, paused(durable.Filter{PausedBy: id}))
		assert.Equal(t, "completed: 2 done, 0 refused, of 2", tally(untilOver(r, startBulk(r, flows, resume))))
	})
}

func TestAHeldProgramCarriesOnABulkActionWhoseProcessHasStopped(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		held := durable.Config{Workflows: []durable.Handler{flow.Handle(echo)}, Hold: true}
		startMany(r, 3, 0, durable.Queued)
		first := r.Node(held)
		bulk, err := first.StartBulk(r.Ctx, flows, durable.BulkRequest{Action: durable.BulkTerminate, Rate: 1}, 3)
		require.NoError(t, err)
		first.Stop(r.Ctx)
		r.Node(held)
		assert.Equal(t, "completed: 3 done, 0 refused, of 3", tally(untilOver(r, bulk.ID)))
	})
}

// After a restore, its operator may want to stop it first.
func TestAHeldProgramLeavesABulkActionThatWorkersBegan(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		startMany(r, 30, 0, durable.Queued)
		worker := r.Worker(child.Handle(echo))
		left, err := worker.StartBulk(r.Ctx, flows, durable.BulkRequest{Action: durable.BulkPause, Rate: 1}, 30)
		require.NoError(t, err)
		worker.Stop(r.Ctx)
		held := r.Node(durable.Config{Workflows: []durable.Handler{flow.Handle(echo)}, Hold: true})
		stored, err := r.Client().Bulk(r.Ctx, left.ID)
		require.NoError(t, err)

		own, err := held.StartBulk(r.Ctx, durable.Filter{UIDContains: "9"}, durable.BulkRequest{Action: durable.BulkTerminate, Rate: 1}, 3)
		require.NoError(t, err)
		untilOver(r, own.ID)
		left, err = r.Client().Bulk(r.Ctx, left.ID)
		require.NoError(t, err)
		assert.Equal(t, stored.Done, left.Done)
	})
}
