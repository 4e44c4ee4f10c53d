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
	"github.com/datalayer/datalayer-durable/internal/wiring"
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
		assert.Equal(t, "run 0", paused(durable.Filter{PausedBy: "ann"}))
		untilOver(r, startBulk(r, flows, durable.BulkRequest{ID: id, Action: durable.BulkPause, By: "bob"}))
		require.NoError(t, client.Resume(r.Ctx, "run 1"))
		require.NoError(t, client.Pause(r.Ctx, "run 1"))
		rig.Start(r, flow, "later", 0)

		assert.Equal(t, "run 0,run 1,run 2,run 3", paused(durable.Filter{Paused: true}))
		assert.Empty(t, paused(durable.Filter{PausedBy: "ann"}), "the bulk action has paused it too")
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
		assertLeaves(r, r.Node(durable.Config{Workflows: []durable.Handler{flow.Handle(echo)}, Hold: true}).Client, left.ID)
	})
}

func TestARunThatTwoCallersHavePausedIsPausedByNeitherAlone(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		client := r.Client()
		pausedBy := func(who string) []string { return found(r, client, durable.Filter{PausedBy: who}) }
		startMany(r, 2, 0, durable.Queued)
		untilOver(r, startBulk(r, flows, durable.BulkRequest{ID: "outage", Action: durable.BulkPause}))
		for _, by := range []string{"ann", "ann", "bob", "ann"} {
			require.NoError(t, client.Pause(r.Ctx, "run 0", durable.By(by)))
		}
		assert.Len(t, r.Describe("run 0").Interventions, 3, "one for each caller")
		assert.Equal(t, []string{"run 1"}, pausedBy("outage"))
		assert.Empty(t, pausedBy("bob"))

		require.NoError(t, client.Resume(r.Ctx, "run 0"))
		require.NoError(t, client.Pause(r.Ctx, "run 0", durable.By("ann")))
		assert.Equal(t, []string{"run 0"}, pausedBy("ann"))
		require.NoError(t, client.Pause(r.Ctx, "run 0", durable.By("bob")))
		assert.Empty(t, pausedBy("ann"), "bob's earlier pause was over, so this is no repeat")
	})
}

func dealtWith(r *rig.Rig, id string) int {
	r.T.Helper()
	bulk, err := r.Client().Bulk(r.Ctx, id)
	require.NoError(r.T, err)
	return bulk.Done + bulk.Refused
}

// assertLeaves checks that a process takes a bulk action no further while it does one of its own.
func assertLeaves(r *rig.Rig, client *durable.Client, id string) {
	r.T.Helper()
	before := dealtWith(r, id)
	own, err := client.StartBulk(r.Ctx, durable.Filter{UIDContains: "9"}, durable.BulkRequest{Action: durable.BulkTerminate, Rate: 1}, 3)
	require.NoError(r.T, err)
	untilOver(r, own.ID)
	assert.Equal(r.T, before, dealtWith(r, id))
}

func TestAHeldProgramLeavesABulkActionThatWorkersTookOver(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		startMany(r, 30, 0, durable.Queued)
		first := r.Node(durable.Config{})
		left, err := first.StartBulk(r.Ctx, flows, durable.BulkRequest{Action: durable.BulkPause, Rate: 1}, 30)
		require.NoError(t, err)
		first.Stop(r.Ctx)
		before := dealtWith(r, left.ID)
		worker := r.Worker(child.Handle(echo))
		r.Eventually("the worker has taken it over", func() bool { return dealtWith(r, left.ID) > before })
		worker.Stop(r.Ctx)
		assertLeaves(r, r.Node(durable.Config{Workflows: []durable.Handler{flow.Handle(echo)}, Hold: true}).Client, left.ID)
	})
}

func TestTheConsoleLeavesABulkSignalThatAHeldProgramBegan(t *testing.T) {
	r := postgres(t)
	startMany(r, 30, 0, durable.Queued)
	held := r.Node(durable.Config{Workflows: []durable.Handler{flow.Handle(receivePing, ping)}, Hold: true})
	left, err := held.StartBulk(r.Ctx, flows, durable.BulkRequest{Action: durable.BulkSignal, Signal: "ping", Payload: []byte(`1`), Rate: 1}, 30)
	require.NoError(t, err)
	held.Stop(r.Ctx)
	console, err := durable.Assemble(r.Ctx, durable.Config{Schema: r.Schema}, wiring.Parts{Pool: r.Pool, IsConsole: true})
	require.NoError(t, err)
	defer console.Stop(r.Ctx)
	assertLeaves(r, console, left.ID)
}

func TestABulkSignalIsNotSentUnchecked(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(child.Handle(receivePing, ping))
		startMany(r, 1, 0, durable.Queued)
		request := durable.BulkRequest{Action: durable.BulkSignal, Signal: "pnig", Payload: []byte(`1`)}
		for workflow, says := range map[string]string{flow.Name: "no live worker", strings.ToLower(child.Name): `no signal "pnig"`} {
			_, err := r.Client().PreviewBulk(r.Ctx, durable.Filter{Workflow: workflow}, request)
			assert.ErrorContains(t, err, says)
			_, err = r.Client().StartBulk(r.Ctx, durable.Filter{Workflow: workflow}, request, 0)
			assert.ErrorContains(t, err, says)
		}
		assert.Equal(t, "completed: 0 done, 1 refused, of 1", tally(untilOver(r, startBulk(r, durable.Filter{UID: "run 0"}, request))))
		assert.Empty(t, r.Describe("run 0").Signals)
	})
}
