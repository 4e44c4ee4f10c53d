package e2e

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	standin "github.com/datalayer/datalayer-durable/test/platform"
	peers "github.com/datalayer/datalayer-durable/test/platform/agents"
)

func TestAnExecutionOutlivesAKilledServerAndItsRouteFollowsItsAttempts(t *testing.T) {
	t.Parallel()
	p := standin.Start(t)
	control := peers.NewControlPlane(p)
	worker := peers.NewWorker(p, peers.A2Av1, func(job *peers.Job) peers.Outcome {
		job.Say("Forty-two.")
		if job.Number == 1 {
			return job.Hold(nil)
		}
		return peers.Completes
	})
	settings := onPostgres(t).with(env{
		"DATALAYER_DURABLE_PROJECTION": "solr", "DATALAYER_SOLR_URL": standin.RealSolr(t).URL, "DATALAYER_SPACER_URL": p.Spacer.URL,
		"DATALAYER_IAM_URL": p.IAM.URL, "DATALAYER_IAM_API_KEY": p.IAM.Key, "DATALAYER_DURABLE_WORKER_NETWORKS": "127.0.0.1",
	})
	record := control.Accept(peers.NewExecution(worker.Agent))
	id := record.Execution().ID
	route := "/v1/executions/" + id + "/run?account_uid="
	untilEvent := func(match func(execution.Event) bool) {
		require.Eventually(t, func() (found bool) {
			return record.EachEvent(t.Context(), 0, func(event execution.Event) { found = found || match(event) }) == nil && found
		}, patience, tick)
	}

	s := serve(t, settings)
	assert.Equal(t, http.StatusNotFound, s.status(http.MethodGet, route+control.Account, ""), "no run has started")
	start, err := json.Marshal(standin.Object{
		"workflow": orchestration.Name, "task_uid": id, "arguments": orchestration.Arguments{ExecutionID: id, AccountUID: control.Account, UserUID: "user-1"},
	})
	require.NoError(t, err)
	s.start(string(start))
	untilEvent(func(event execution.Event) bool { return event.Moved(execution.Start) })
	s.kill()

	s = serve(t, settings)
	untilEvent(func(event execution.Event) bool { return event.Data["state"] == "working" })
	assert.Len(t, worker.Jobs(), 1)
	assert.Equal(t, id, expect[wire.Run](s, http.StatusOK, http.MethodGet, route+control.Account, "").UID)

	worker.Restart()
	s.await(id, wire.Completed)
	assert.Contains(t, string(s.await(id+":attempt-2", wire.Completed).Result), `"status":"completed"`)
	assert.Equal(t, id+":attempt-2", expect[wire.Run](s, http.StatusOK, http.MethodGet, route+control.Account, "").UID)
	assert.Equal(t, http.StatusNotFound, s.status(http.MethodGet, route+"another-account", ""))
	assert.Equal(t, http.StatusUnprocessableEntity, s.status(http.MethodGet, route, ""))
	assert.Equal(t, http.StatusNotFound, s.status(http.MethodGet, "/v1/executions/exec_none/run?account_uid="+control.Account, ""))
}
