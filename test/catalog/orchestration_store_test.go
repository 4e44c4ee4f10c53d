package catalog_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
	standin "github.com/datalayer/datalayer-durable/test/platform"
	"github.com/datalayer/datalayer-durable/test/platform/agents"
)

var storedAgent = execution.Agent{ID: "counter", Capability: "count", Protocol: execution.A2A}

// runningExecution stores an execution whose first attempt is running.
func runningExecution(t *testing.T, control *agents.ControlPlane) *store.Record {
	t.Helper()
	record := control.Accept(agents.NewExecution(storedAgent))
	require.NoError(t, record.BeginAttempt(t.Context(), 1, ""))
	for _, move := range []execution.Move{execution.Assign, execution.Start} {
		moved, err := record.Observe(t.Context(), store.Change{Attempt: 1}, move)
		require.NoError(t, err)
		require.True(t, moved)
	}
	return record
}

// reopened is another writer's view of the same execution.
func reopened(t *testing.T, control *agents.ControlPlane, record *store.Record) *store.Record {
	t.Helper()
	other, err := control.Store.Open(t.Context(), control.Account, record.Execution().ID)
	require.NoError(t, err)
	return other
}

func executionEvents(t *testing.T, record *store.Record, after int) []execution.Event {
	t.Helper()
	var events []execution.Event
	require.NoError(t, record.EachEvent(t.Context(), after, func(event execution.Event) { events = append(events, event) }))
	return events
}

func TestOrchestrationStoreNumbersConcurrentEventsWithoutGaps(t *testing.T) {
	t.Parallel()
	control := agents.NewControlPlane(standin.Start(t))
	record := control.Accept(agents.NewExecution(storedAgent))
	var writers sync.WaitGroup
	for writer := range 3 {
		own := reopened(t, control, record)
		writers.Go(func() {
			for i := range 23 {
				assert.NoError(t, own.Append(t.Context(), execution.Event{Type: execution.Progress, Message: execution.Text(fmt.Sprint(writer, ":", i))}))
			}
		})
	}
	writers.Wait()

	messages := map[execution.Text]bool{}
	for i, event := range executionEvents(t, record, 2) {
		assert.Equal(t, i+3, event.Sequence)
		messages[event.Message] = true
	}
	assert.Len(t, messages, 69)
	last, err := reopened(t, control, record).LastSequence(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 71, last)
}

func TestOrchestrationStoreLetsOneOfRacingEndingsStand(t *testing.T) {
	t.Parallel()
	control := agents.NewControlPlane(standin.Start(t))
	record := runningExecution(t, control)
	var racers sync.WaitGroup
	var winners atomic.Int32
	for _, move := range []execution.Move{execution.Complete, execution.Cancel, execution.Fail, execution.Terminate} {
		own := reopened(t, control, record)
		racers.Go(func() {
			moved, err := own.Observe(t.Context(), store.Change{}, move)
			assert.NoError(t, err)
			if moved {
				winners.Add(1)
			}
		})
	}
	racers.Wait()

	assert.EqualValues(t, 1, winners.Load())
	refused := 0
	for _, event := range executionEvents(t, record, 0) {
		if event.Error.Has(execution.InvalidTransition) {
			refused++
		}
	}
	assert.Equal(t, 3, refused)
	attempt, err := record.Attempt(t.Context(), 1)
	require.NoError(t, err)
	assert.Equal(t, reopened(t, control, record).Execution().Status, attempt.State)
	assert.NotNil(t, attempt.EndedAt)
}

func TestOrchestrationStoreIgnoresAReplacedAttempt(t *testing.T) {
	t.Parallel()
	record := runningExecution(t, agents.NewControlPlane(standin.Start(t)))
	require.NoError(t, record.BeginAttempt(t.Context(), 2, ""))
	moved, err := record.Observe(t.Context(), store.Change{Attempt: 1}, execution.Complete)
	require.NoError(t, err)
	assert.False(t, moved)
	assert.Equal(t, execution.Running, record.Execution().Status)
}

func TestOrchestrationStoreKeepsAccountsApart(t *testing.T) {
	t.Parallel()
	control, ctx := agents.NewControlPlane(standin.Start(t)), t.Context()
	mine, theirs := agents.NewExecution(storedAgent), agents.NewExecution(storedAgent)
	_, err := control.Store.Create(ctx, control.Account, "shared", mine)
	require.NoError(t, err)
	other, err := control.Store.Create(ctx, control.Account+"-other", "shared", theirs)
	require.NoError(t, err)
	assert.Equal(t, theirs.ID, other.Execution().ID, "one key in two accounts is two commands")

	_, err = control.Store.Open(ctx, control.Account, theirs.ID)
	require.ErrorIs(t, err, store.ErrNotFound)
	_, err = control.Store.Create(ctx, control.Account, "another", theirs)
	require.ErrorContains(t, err, string(execution.Conflict))
	child := control.Accept(agents.NewChild(mine, storedAgent))
	_, err = child.Try(ctx, store.Change{}, execution.Assign)
	require.NoError(t, err)
	for filter, want := range map[store.Filter][]string{
		{}: {mine.ID, child.Execution().ID}, {Parent: mine.ID}: {child.Execution().ID},
		{Root: mine.ID, Status: execution.Created}: {mine.ID}, {Root: theirs.ID}: nil,
	} {
		records, err := control.Store.List(ctx, control.Account, filter)
		require.NoError(t, err)
		var ids []string
		for _, record := range records {
			ids = append(ids, record.Execution().ID)
		}
		assert.Equal(t, want, ids, filter)
	}
}

func TestOrchestrationStoreKeepsWhatAnotherWriterAdded(t *testing.T) {
	t.Parallel()
	control, ctx := agents.NewControlPlane(standin.Start(t)), t.Context()
	records, id := realSolr(t).Records("orchestration_executions"), agents.NewExecution(storedAgent).ID
	records.Fields["theirs"] = "theirs_s"
	_, err := records.Put(ctx, id, solr.Fields{"account": control.Account, "theirs": "kept", "payload": `{"executionId":"` + id + `","rootExecutionId":"` + id + `",
		"agent":{"agentId":"a","protocol":"acp","newer":12345678901234567890},"createdAt":"2027-01-02T10:00:00.5+00:00","newest":true}`}, solr.MustNotExist)
	require.NoError(t, err)
	record, err := control.Store.Open(ctx, control.Account, id)
	require.NoError(t, err)
	require.NoError(t, record.BeginAttempt(ctx, 1, ""))
	require.NoError(t, record.Learn(ctx, 1, "", "session"))
	_, err = record.Try(ctx, store.Change{}, execution.Assign)
	require.NoError(t, err)

	docs, err := records.Get(ctx, id)
	require.NoError(t, err)
	assert.Equal(t, "kept", docs[0].String("theirs"))
	assert.Equal(t, "assigned", docs[0].String("status"))
	assert.True(t, json.Valid([]byte(docs[0].String("payload"))))
	for _, part := range []string{`"newer":12345678901234567890`, `"newest":true`, `"2027-01-02T10:00:00.5+00:00"`, `"sessionId":"session"`, `"status":"assigned"`} {
		assert.Contains(t, docs[0].String("payload"), part)
	}
}

func TestOrchestrationStoreWritesOnceWhenSolrsAnswerIsLost(t *testing.T) {
	t.Parallel()
	p := standin.Start(t)
	control := agents.NewControlPlane(p)
	record := runningExecution(t, control)
	before := len(executionEvents(t, record, 0))
	client, err := platform.New(p.Settings(), nil)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	unlucky, err := store.New(client.Solr, "").Open(t.Context(), control.Account, record.Execution().ID)
	require.NoError(t, err)
	p.Solr.Intercept(standin.SolrRoute, func(r *standin.Request, next standin.Route) standin.Reply {
		if !strings.HasSuffix(r.URL.Path, "/update") {
			return next(r)
		}
		answer := httptest.NewRecorder()
		next(r).ServeHTTP(answer, r.Request)
		if answer.Code == http.StatusConflict {
			return standin.Detail(http.StatusConflict, "version conflict")
		}
		return standin.Hangup()
	})

	unlucky.WaitOutOutages()
	moved, err := unlucky.Observe(t.Context(), store.Change{Attempt: 1}, execution.Complete)
	require.NoError(t, err)
	assert.True(t, moved)
	added := executionEvents(t, record, before)
	require.Len(t, added, 1)
	assert.True(t, added[0].Moved(execution.Complete))
}

func TestOrchestrationStoreLetsOneOfRacingCommitsWin(t *testing.T) {
	t.Parallel()
	control, ctx := agents.NewControlPlane(standin.Start(t)), t.Context()
	record := runningExecution(t, control)
	commits := make([]store.Commit, 2)
	var racers sync.WaitGroup
	for i := range commits {
		require.NoError(t, record.Register(ctx, i+1, artifactOf(record, i+1, fmt.Sprint("art_", i)), "text"))
	}
	for i := range commits {
		own := reopened(t, control, record)
		racers.Go(func() {
			var err error
			commits[i], err = own.Commit(ctx, i+1)
			assert.NoError(t, err)
		})
	}
	racers.Wait()
	require.NotEqual(t, commits[0].Won, commits[1].Won)
	winner, loser := 0, 1
	if commits[1].Won {
		winner, loser = 1, 0
	}

	// Registering the winner again adds provenance and demotes nothing, and a second commit changes nothing.
	require.NoError(t, record.Register(ctx, 3, artifactOf(record, 3, fmt.Sprint("art_", winner)), "other"))
	events := len(executionEvents(t, record, 0))
	again, err := record.Commit(ctx, winner+1)
	require.NoError(t, err)
	assert.True(t, again.Won)
	assert.Len(t, executionEvents(t, record, 0), events)
	artifacts, err := record.Artifacts(ctx)
	require.NoError(t, err)
	require.Len(t, artifacts, 2)
	assert.Equal(t, execution.Committed, artifacts[winner].Status)
	assert.Len(t, artifacts[winner].Provenance, 2)
	assert.Equal(t, execution.Superseded, artifacts[loser].Status)
	assert.EqualValues(t, artifacts[winner].ID, artifacts[loser].SupersededBy)
}

func artifactOf(record *store.Record, attempt int, id string) execution.Artifact {
	e := record.Execution()
	return execution.Artifact{ID: id, Type: execution.FileArtifact, Name: "answer", Provenance: []execution.Provenance{
		{ExecutionID: e.ID, AttemptID: execution.AttemptID(e.ID, attempt), AgentID: e.Agent.ID, ProducedAt: execution.Now()},
	}}
}
