package e2e

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

// benchmark is a queued run, on stand-ins for the platform and a real Solr.
type benchmark struct {
	*standin.Evals
	platform *standin.Platform
	run      string
}

func newBenchmark(t *testing.T, tasks, slots int) benchmark {
	b := benchmark{platform: standin.Start(t)}
	b.Evals = b.platform.AddEvals()
	b.run = b.Launch(standin.Benchmark{
		Cases: standin.Cases(tasks), Evaluators: []standin.Object{{"name": "equals"}}, Config: standin.Object{"concurrency": slots},
	}).Runs[0]
	return b
}

// serve starts a server with the settings that docs/workflows/evals.md gives, and calls it as ai-agents.
func (b benchmark) serve(t *testing.T, engine env) server {
	p := b.platform
	return serve(t, engine.with(env{
		"DATALAYER_DURABLE_PROJECTION": "solr", "DATALAYER_SOLR_URL": standin.RealSolr(t).URL,
		"DATALAYER_AI_AGENTS_URL": p.AIAgents.URL, "DATALAYER_AI_AGENTS_API_KEY": p.AIAgents.Key,
		"DATALAYER_IAM_URL": p.IAM.URL, "DATALAYER_IAM_API_KEY": p.IAM.Key,
		"DATALAYER_RUNTIMES_URL": p.Runtimes.URL, "DATALAYER_SPACER_URL": p.Spacer.URL, "DATALAYER_AI_INFERENCE_URL": p.AIInference.URL,
	})).as("X-API-Key", p.AIAgents.Key)
}

func (b benchmark) start(s server) {
	s.start(`{"workflow": "EvalRunWorkflow", "task_uid": "` + b.run + `", "arguments": {"user_uid": "user-1"}}`)
}

// recorded is the run's task records that a query can see.
func (b benchmark) recorded(t *testing.T, statuses ...string) []solr.Doc {
	records := b.Solr.Records("eval_tasks")
	_, err := records.Visible().Put(t.Context(), "commit-"+b.run, solr.Fields{}, solr.AnyVersion)
	require.NoError(t, err)
	where := solr.Fields{"run_uid": b.run}
	if statuses != nil {
		where["status"] = statuses
	}
	docs, err := records.Find(t.Context(), solr.Query{Where: where})
	require.NoError(t, err)
	return docs
}

func TestABenchmarkRunsOnEngineNone(t *testing.T) {
	t.Parallel()
	b := newBenchmark(t, 3, 2)
	s := b.serve(t, inMemory())
	b.start(s)

	assert.Contains(t, string(s.await(b.run, wire.Completed).Result), `"pass_rate":1,`)
	assert.Len(t, b.recorded(t, "passed"), 3)
	assert.Equal(t, "completed", b.Record("eval_runs", standin.DocID(b.run)).String("status"))
	assert.Empty(t, b.platform.Runtimes.Running())
}

func TestABenchmarkOutlivesTwoKilledWorkersAndALostSandbox(t *testing.T) {
	t.Parallel()
	const tasks, slots = 200, 8
	var (
		b       = newBenchmark(t, tasks, slots)
		engine  = onPostgres(t)
		current atomic.Pointer[process]
		kills   = map[string]*sync.Once{"task 60": {}, "task 140": {}}
	)
	// The worker dies while its other slots are wherever they happen to be.
	b.platform.Ingress.Intercept(standin.AgentRoute, func(r *standin.Request, next standin.Route) standin.Reply {
		if r.Prompt() == "task 100" {
			b.platform.Runtimes.Edit(r.PathValue("runtime"), func(runtime *standin.Runtime) { runtime.Gone = true })
			return standin.Hangup()
		}
		if kill := kills[r.Prompt()]; kill != nil {
			kill.Do(current.Load().kill)
		}
		return next(r)
	})
	s := b.serve(t, engine)
	current.Store(s.process)
	b.start(s)

	ended, askedWhenAnswered := map[string]solr.Version{}, map[string]int{}
	for range kills {
		require.Eventually(t, func() bool { return !s.alive() }, 3*patience, tick)
		asked := b.Asked()
		for _, task := range b.recorded(t, "scoring", "passed", "failed") {
			if _, seen := askedWhenAnswered[task.String("prompt")]; !seen {
				askedWhenAnswered[task.String("prompt")] = asked[task.String("prompt")]
			}
			if _, seen := ended[task.ID]; !seen && task.String("status") != "scoring" {
				ended[task.ID] = task.Version
			}
		}
		s = b.serve(t, engine)
		current.Store(s.process)
	}
	require.Eventually(t, func() bool { return s.describe(b.run).Status.Ended() }, 3*patience, tick)
	s.await(b.run, wire.Completed)

	records, failed := b.recorded(t), []string{}
	require.Len(t, records, tasks)
	for _, task := range records {
		if version, ok := ended[task.ID]; ok {
			assert.Equal(t, version, task.Version, "%s was written again", task.ID)
		}
		if task.String("status") != "passed" {
			failed = append(failed, fmt.Sprint(task.String("case_uid"), " ", task.String("failure_stage")))
		}
		assert.NotEmpty(t, task.String("notebook_uid"))
	}
	assert.Equal(t, []string{"c100 infrastructure"}, failed)
	assert.Greater(t, len(ended), tasks/2)

	asked := b.Asked()
	for prompt, times := range askedWhenAnswered {
		assert.Equal(t, times, asked[prompt], "%q was asked again after it was answered", prompt)
	}
	assert.Contains(t, b.Record("eval_runs", standin.DocID(b.run)).String("metrics"), `"total_cases":200,"passed":199,`)
	assert.Len(t, b.platform.Runtimes.All(), slots)
	assert.Empty(t, b.platform.Runtimes.Running())
}

func TestOperationsListsTenWorkflowsOnEightQueues(t *testing.T) {
	t.Parallel()
	workflows, queues := serve(t, inMemory()).operations().Catalog, map[string]bool{}
	for _, workflow := range workflows {
		queues[workflow.Queue] = true
	}
	assert.Len(t, workflows, 10)
	assert.Len(t, queues, 8)
}
