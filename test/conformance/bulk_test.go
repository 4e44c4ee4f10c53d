package conformance

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

var flows = durable.Filter{Workflow: flow.Name}

func startMany(r *rig.Rig, count, input int, status durable.Status) {
	for i := range count {
		rig.Start(r, flow, fmt.Sprint("run ", i), input)
	}
	for i := range count {
		r.Until(fmt.Sprint("run ", i), status)
	}
}

func startBulk(r *rig.Rig, filter durable.Filter, request durable.BulkRequest) string {
	r.T.Helper()
	preview, err := r.Client().PreviewBulk(r.Ctx, filter, request)
	require.NoError(r.T, err)
	bulk, err := r.Client().StartBulk(r.Ctx, filter, request, preview.Total)
	require.NoError(r.T, err)
	return bulk.ID
}

func untilOver(r *rig.Rig, id string) (bulk durable.Bulk) {
	r.T.Helper()
	r.Eventually("the bulk action is over", func() bool {
		var err error
		bulk, err = r.Client().Bulk(r.Ctx, id)
		require.NoError(r.T, err)
		return bulk.State != durable.BulkRunning
	})
	return bulk
}

func tally(bulk durable.Bulk) string {
	return fmt.Sprintf("%s: %d done, %d refused, of %d", bulk.State, bulk.Done, bulk.Refused, bulk.Total)
}

func TestEachBulkActionReachesTheRunsThatItsFilterSelects(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		worker := r.Worker(child.Handle(receivePing), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			how, err := receivePing(ctx, 0)
			if err != nil {
				return 0, err
			}
			return asTold(ctx, how)
		}, ping))
		rig.Start(r, child, "bystander", 0)
		startMany(r, 5, 0, durable.Waiting)
		do := func(filter durable.Filter, request durable.BulkRequest) durable.Bulk {
			request.By, request.Reason = "ann", "a test"
			bulk, err := worker.StartBulk(r.Ctx, filter, request, 5)
			require.NoError(t, err)
			return untilOver(r, bulk.ID)
		}
		const all = "completed: 5 done, 0 refused, of 5"
		assert.Equal(t, all, tally(do(flows, durable.BulkRequest{ID: "p", Action: durable.BulkPause})))
		paused := r.Describe("run 4")
		assert.True(t, paused.Paused)
		assert.Equal(t, "ann (bulk p): a test", paused.Interventions[0].By+": "+paused.Interventions[0].Reason)
		assert.Equal(t, all, tally(do(flows, durable.BulkRequest{Action: durable.BulkResume})))
		assert.False(t, r.Describe("run 4").Paused)

		wrong := do(flows, durable.BulkRequest{Action: durable.BulkSignal, Signal: "ping", Payload: []byte(`"text"`)})
		assert.Equal(t, "completed: 0 done, 5 refused, of 5", tally(wrong))
		assert.Contains(t, wrong.Refusals[0].Detail, "payload")

		do(durable.Filter{UID: "run 0"}, durable.BulkRequest{Action: durable.BulkCancel})
		assert.ErrorIs(t, r.Until("run 0", durable.Cancelled).Error, durable.ErrCancelled)
		do(durable.Filter{UID: "run 1"}, durable.BulkRequest{Action: durable.BulkTerminate})
		assert.ErrorIs(t, r.Describe("run 1").Error, durable.ErrTerminated)
		do(flows, durable.BulkRequest{Action: durable.BulkSignal, Signal: "Ping", Payload: []byte(`1`)})
		for _, uid := range []string{"run 2", "run 3", "run 4"} {
			r.Until(uid, durable.Failed)
		}
		// Each fails again at once, and so matches again.
		assert.Equal(t, "completed: 3 done, 0 refused, of 3", tally(do(durable.Filter{ErrorCode: "declined"}, durable.BulkRequest{Action: durable.BulkRetry, Rate: 2})))
		for _, uid := range []string{"run 2", "run 3", "run 4"} {
			assert.Equal(t, 1, r.Until(uid, durable.Failed).Generation)
		}
		assert.Equal(t, all, tally(do(durable.Filter{}, durable.BulkRequest{Action: durable.BulkDelete, All: true})))
		assert.Equal(t, []string{"bystander"}, found(r, r.Client(), durable.Filter{}))
		assert.Empty(t, r.Describe("bystander").Interventions)

		bulks, err := r.Client().Bulks(r.Ctx)
		require.NoError(t, err)
		require.Len(t, bulks, 8)
		assert.Equal(t, "p", bulks[7].ID)
	})
}

func TestABulkActionNeverReachesMoreThanWasMeant(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		startMany(r, 2, 0, durable.Queued)
		terminate := durable.BulkRequest{Action: durable.BulkTerminate}
		for _, filter := range []durable.Filter{
			{}, {Labels: map[string]string{}, Statuses: []durable.Status{}}, {Queue: " "}, {Workflow: "Flow", Limit: 1}, {Statuses: []durable.Status{durable.Failed}},
		} {
			_, err := r.Client().StartBulk(r.Ctx, filter, terminate, 2)
			assert.ErrorIs(t, err, durable.ErrInvalid, "%+v", filter)
		}
		_, err := r.Client().StartBulk(r.Ctx, flows, terminate, 1)
		assert.ErrorIs(t, err, durable.ErrConflict)

		// There is no worker, so the client does it.
		terminate.ID, terminate.Rate = "once", 1
		startBulk(r, flows, terminate)
		rig.Start(r, flow, "later", 0)
		assert.Equal(t, "completed: 2 done, 0 refused, of 2", tally(untilOver(r, "once")))
		repeat, err := r.Client().StartBulk(r.Ctx, flows, terminate, 0)
		require.NoError(t, err)
		assert.Equal(t, 2, repeat.Done)
		assert.Equal(t, durable.Queued, r.Describe("later").Status)
	})
}

func TestABulkActionKeepsItsPaceAndCanBeStopped(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		startMany(r, 40, 0, durable.Queued)
		began := time.Now()
		id := startBulk(r, flows, durable.BulkRequest{Action: durable.BulkTerminate, Rate: 2})
		r.Until("run 3", durable.Cancelled)
		assert.GreaterOrEqual(t, time.Since(began), time.Second)
		stopped, err := r.Client().StopBulk(r.Ctx, id, "bob")
		require.NoError(t, err)
		assert.Equal(t, "stopped by bob", fmt.Sprint(stopped.State, " by ", stopped.StoppedBy))

		// Another that takes two seconds shows that the first has had time to go on.
		untilOver(r, startBulk(r, durable.Filter{UIDPrefix: "run 3"}, durable.BulkRequest{Action: durable.BulkPause, Rate: 4}))
		ended := len(list(r, durable.Filter{Statuses: []durable.Status{durable.Cancelled}}))
		assert.LessOrEqual(t, ended, stopped.Done+2)
		assert.Equal(t, fmt.Sprintf("stopped: %d done, 0 refused, of 40", ended), tally(untilOver(r, id)))
	})
}

func TestABulkActionOutlivesItsWorkerAndActsOnEachRunOnce(t *testing.T) {
	for _, action := range []durable.BulkAction{durable.BulkRetry, durable.BulkDelete} {
		t.Run(string(action), func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				var acted sync.WaitGroup
				var calls atomic.Int32
				acted.Add(3)
				frozen := make(chan struct{})
				// It deals with three runs of its page, and then is heard of no more.
				r.Node(durable.Config{Workflows: []durable.Handler{flow.Handle(asTold)}, ActInBulk: func(ctx context.Context, call durable.BulkCall) error {
					if calls.Add(1) <= 3 {
						if action == durable.BulkRetry {
							assert.NoError(t, r.Client().Retry(ctx, call.UID, durable.By(call.By)))
						} else {
							assert.NoError(t, r.Client().Delete(ctx, call.UID))
						}
						acted.Done()
					}
					<-frozen
					return nil
				}})
				defer close(frozen)
				startMany(r, 7, 1, durable.Failed)
				id := startBulk(r, flows, durable.BulkRequest{Action: action, Rate: 5})
				acted.Wait()

				r.Worker(flow.Handle(asTold))
				assert.Equal(t, "completed: 7 done, 0 refused, of 7", tally(untilOver(r, id)))
				for _, run := range list(r, flows) {
					assert.Equal(t, "retry 1", fmt.Sprint(action, " ", run.Generation), run.UID)
				}
			})
		})
	}
}

func TestARunThatGivesNoAnswerHoldsUpNoOtherInABulkAction(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Node(durable.Config{Workflows: []durable.Handler{child.Handle(echo)}, ActInBulk: func(_ context.Context, call durable.BulkCall) error {
			if call.UID == "run 0" {
				return durable.ErrUnavailable
			}
			return nil
		}})
		startMany(r, 3, 0, durable.Queued)
		bulk := untilOver(r, startBulk(r, flows, durable.BulkRequest{Action: durable.BulkPause, Rate: 2}))
		assert.Equal(t, "completed: 2 done, 1 refused, of 3", tally(bulk))
		assert.Contains(t, bulk.Refusals[0].Detail, "may have taken effect")
	})
}

func TestABulkSignalIsStoredThroughTheCodec(t *testing.T) {
	r := postgres(t)
	codec, err := durable.NewAESCodec(make([]byte, 32))
	require.NoError(t, err)
	client := r.Node(durable.Config{Codec: codec, Workflows: []durable.Handler{flow.Handle(echo)}, Hold: true}).Client
	startMany(r, 3, 0, durable.Queued)
	bulk, err := client.StartBulk(r.Ctx, flows, durable.BulkRequest{Action: durable.BulkSignal, Signal: "note", Payload: []byte(`"a secret"`), Rate: 1}, 3)
	require.NoError(t, err)
	assert.Zero(t, count(r, "durable.bulk WHERE job LIKE '%secret%'"))
	assert.Equal(t, 3, untilOver(r, bulk.ID).Done)
	assert.Zero(t, count(r, "durable.bulk WHERE job LIKE '%Payload%'"))
	run, err := client.Describe(r.Ctx, "run 2")
	require.NoError(t, err)
	assert.JSONEq(t, `"a secret"`, string(run.Signals[0].Value))
}

func TestAClientKnowsTheWorkflowsOfTheWorkerThatStartedLast(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		decide := durable.Signal[bool]{Name: "decide", Once: true}
		published := func() (text []string) {
			handlers, err := r.Client().Handlers(r.Ctx)
			require.NoError(t, err)
			for _, h := range handlers {
				text = append(text, fmt.Sprintf("%s %s", h.Name, h.Schemas().Signals))
			}
			return text
		}
		r.Worker(flow.Handle(receivePing), child.Handle(echo))
		newer := r.Worker(flow.Handle(receivePing, ping, decide))
		assert.Regexp(t, `^Child map\[\], Flow map\[decide:{"type":"boolean"} ping:{"type":"integer"`, strings.Join(published(), ", "))

		handlers, err := r.Client().Handlers(r.Ctx)
		require.NoError(t, err)
		_, err = handlers[1].Start(r.Ctx, r.Client(), "run", []byte(`0`))
		require.NoError(t, err)
		require.NoError(t, handlers[1].Send(r.Ctx, r.Client(), "run", "decide", []byte(`true`)))
		assert.ErrorIs(t, handlers[1].Send(r.Ctx, r.Client(), "run", "decide", []byte(`false`)), durable.ErrSignalClosed)

		newer.Stop(r.Ctx)
		assert.Equal(t, []string{"Child map[]", "Flow map[]"}, published())
	})
}
