package catalog_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
	adapter "github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
	standin "github.com/datalayer/datalayer-durable/test/platform"
	"github.com/datalayer/datalayer-durable/test/platform/agents"
)

func TestOrchestrationIsRefusedWithoutSolrOrArguments(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		_, err := s.TryStart("ai-agents", orchestration.Name, "exec_1", object{"execution_id": "exec_1", "account_uid": "a", "user_uid": person})
		assert.ErrorContains(s, err, "DATALAYER_SOLR_ZK_HOST")
		_, err = s.TryStart("ai-agents", orchestration.Name, "exec_1", object{"execution_id": "exec_1", "user_uid": person})
		assert.ErrorContains(s, err, "account_uid")
	})
}

func TestOrchestrationRefusesABindingThatItCannotServe(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		for agent, want := range map[execution.Agent]execution.Code{
			{ID: "a", Protocol: execution.ACP, Endpoint: "stdio:agent"}: execution.UnsupportedOperation,
			{ID: "a", Protocol: execution.ACP}:                          execution.InvalidCommand,
			{ID: "a", Protocol: "datalayer"}:                            execution.UnsupportedOperation,
		} {
			d := o.delegate(agents.NewExecution(agent))
			d.fails(want)
			o.UntilFailed(d.id, string(want))
		}
		failure := o.delegate(agents.NewExecution(execution.Agent{ID: "team:crew/supervisor", Protocol: execution.A2A})).fails(execution.Internal)
		assert.Contains(o, failure.Message, "DATALAYER_DURABLE_TEAMS_DIR")
		assert.Equal(o, execution.Data{"code": catalog.CodeNotConfigured, "step": "resolve_worker"}, failure.Details)
		assert.Empty(o, o.Platform.Runtimes.All())
	})
}

func TestOrchestrationLeavesAloneAnExecutionThatIsNotTheRuns(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		d := o.accept(agents.NewExecution(agentspec))
		elsewhere := d.arguments()
		elsewhere.AccountUID = "another"
		o.UntilFailed(o.Start("ai-agents", orchestration.Name, elsewhere), string(execution.NotFound))
		_, err := o.TryStart("ai-agents", orchestration.Name, d.id+":attempt-7", d.arguments())
		require.NoError(o, err)
		o.UntilFailed(d.id+":attempt-7", string(execution.InvalidCommand))
		assert.Equal(o, execution.Created, d.now().Status)
	})
}

func TestOrchestrationSendsOnceWhenTwoProcessesDispatchAtOnce(t *testing.T) {
	onBindings(t, bothProtocols, func(o *orchestra, binding agents.Binding) {
		w := o.newWorker(binding, agents.Answers("Forty-two."))
		e := agents.NewExecution(w.Agent)
		e.Recovery.RetryPolicy.MaxRetries = 0
		d := o.accept(e)
		// As when a frozen process thaws: two calls of dispatch overlap, and both saw the claim unspent.
		var both sync.WaitGroup
		both.Add(2)
		var exchanges atomic.Int32
		o.Platform.IAM.Intercept("POST /oauth/task-grants/{uid}/token", func(r *standin.Request, next standin.Route) standin.Reply {
			if exchanges.Add(1) <= 2 {
				both.Done()
				both.Wait()
			}
			return next(r)
		})
		o.Around(func(_ context.Context, in stepcall.Invocation, invoke func() stepcall.Reply) stepcall.Reply {
			if in.Step == "dispatch" {
				var thawed sync.WaitGroup
				defer thawed.Wait()
				thawed.Go(func() { invoke() })
			}
			return invoke()
		})
		d.start().ends(execution.Completed)
		assert.Len(o, w.Jobs(), 1)
	})
}

func TestOrchestrationNeverResendsADeliveryThatIsUnknown(t *testing.T) {
	onBindings(t, bothProtocols, func(o *orchestra, binding agents.Binding) {
		w := o.newWorker(binding, agents.Answers("Forty-two."))
		e := agents.NewExecution(w.Agent)
		e.Recovery.RetryPolicy.MaxRetries = 0
		d := o.accept(e)
		_, err := d.UpdateClaim(o.Context(), 1, func(c *store.Claim) { c.Sender = "a process that died before it learnt the handle" })
		require.NoError(o, err)
		d.start().fails(execution.LeaseExpired)
		d.assertStory("assign !not_found fail")
		assert.Empty(o, w.Jobs())
	})
}

func TestOrchestrationBacksOffWithNoSlotAndGivesUpAsThePolicySays(t *testing.T) {
	onBindings(t, bothProtocols, func(o *orchestra, binding agents.Binding) {
		w := o.newWorker(binding, agents.Answers("Forty-two."))
		w.Down.Store(true)
		d := o.delegate(agents.NewExecution(w.Agent))
		d.fails(execution.LeaseExpired)
		d.assertStory("assign !worker_unreachable retry !worker_unreachable !worker_unreachable fail")

		e := agents.NewExecution(w.Agent)
		e.Recovery.RetryPolicy.InitialBackoffSeconds, e.Recovery.RetryPolicy.MaxBackoffSeconds = 3600, 3600
		slow := o.delegate(e)
		slow.parked(1, "reconcile")
		assert.Equal(o, execution.Retrying, slow.now().Status)
		slow.command(execution.CommandCancel, "")
		slow.ends(execution.Cancelled)
		assert.Len(o, slow.attempts(), 1)
		o.assertReleased()
	})
}

func TestOrchestrationGivesARetryTheLostAttemptsSteers(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		w := o.newWorker(agents.A2AHybrid, func(job *agents.Job) agents.Outcome {
			job.Say(<-job.Steers)
			if job.Number == 1 {
				return job.Hold(nil)
			}
			return agents.Completes
		})
		w.Extended.Store(true)
		d := o.delegate(agents.NewExecution(w.Agent))
		d.command(execution.CommandSteer, "Skip the header.")
		d.untilNoted("steerDelivered")
		w.Restart()
		d.ends(execution.Completed)
		assert.Equal(o, "Skip the header.", d.answer())
	})
}

func TestOrchestrationKeepsALongStreamThroughASolrOutage(t *testing.T) {
	onBindings(t, []agents.Binding{agents.ACPNoLoad}, func(o *orchestra, binding agents.Binding) {
		const chunks = 2000
		o.solrFaults = true
		gate := make(chan struct{})
		d := o.delegate(agents.NewExecution(o.newWorker(binding, func(job *agents.Job) agents.Outcome {
			job.Begin()
			outcome := job.Hold(gate)
			for range chunks {
				job.Say("word ")
			}
			return outcome
		}).Agent))
		d.until(execution.Running)
		restore := o.Platform.Solr.Answer(standin.SolrRoute, standin.Detail(http.StatusInternalServerError, "down"))
		calls := len(o.Platform.Solr.Calls(standin.SolrRoute))
		close(gate)
		o.Eventually("Solr has been tried again and again", func() bool { return len(o.Platform.Solr.Calls(standin.SolrRoute)) > calls+5 })
		restore()
		d.ends(execution.Completed)
		d.assertStory(plainSuccess)
		assert.Equal(o, strings.Repeat("word ", chunks), d.answer())
		var streamed strings.Builder
		for _, event := range d.noted("kind") {
			streamed.WriteString(string(event.Message))
		}
		assert.Equal(o, "Thinking."+d.answer(), streamed.String())
	})
}

func TestOrchestrationGoesOnWithoutSpacerIAMsTokenOrAnnouncements(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		broken := standin.Detail(http.StatusInternalServerError, "down")
		o.Platform.Spacer.Answer("POST /lexicals", broken)
		o.Platform.IAM.Answer("POST /oauth/task-grants/{uid}/token", broken)
		o.Platform.AIAgents.Answer(agents.AnnounceRoute, broken)
		w := o.newWorker(agents.A2Av1, agents.Answers("Forty-two."))
		w.Unary.Store(true)
		d := o.delegate(agents.NewExecution(w.Agent))
		d.ends(execution.Completed)
		assert.Equal(o, "Forty-two.", d.answer())
		assert.Empty(o, d.artifacts()[0].Reference)
		assert.Equal(o, execution.Committed, d.artifacts()[0].Status)
		assert.Empty(o, w.Jobs()[0].Bearer())
		assert.Empty(o, w.Jobs()[0].Meta)
	})
}

func TestOrchestrationStoresNoTokenThatAWorkerRepeats(t *testing.T) {
	onBindings(t, bothProtocols, func(o *orchestra, binding agents.Binding) {
		d := o.delegate(agents.NewExecution(o.newWorker(binding, func(job *agents.Job) agents.Outcome {
			job.Say("I was given " + job.Bearer() + " and " + job.Bearer()[:10])
			job.Say(job.Bearer()[10:])
			return agents.Completes
		}).Agent))
		d.ends(execution.Completed)
		assert.Equal(o, "I was given [redacted] and [redacted]", d.answer())
		o.holdsNoSecret("Spacer", o.Platform.Spacer.Items()[0].Content)
	})
}

func TestOrchestrationFailsAWorkerThatSaysTooMuch(t *testing.T) {
	onBindings(t, []agents.Binding{agents.A2Av1, agents.ACP}, func(o *orchestra, binding agents.Binding) {
		w := o.newWorker(binding, agents.Answers(strings.Repeat("x", adapter.MaxMessageBytes)))
		assert.Contains(o, o.delegate(agents.NewExecution(w.Agent)).fails(execution.Internal).Message, "8 MiB")
		assert.Len(o, w.Jobs(), 1)
	})
}

func TestOrchestrationFinishesWhatACrashLeftHalfWritten(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		w := o.newWorker(agents.A2Av1, agents.Answers("Forty-two."))
		d := o.accept(agents.NewExecution(w.Agent))
		// Solr takes the execution's ending, and the process is lost before it appends the event.
		var lost atomic.Bool
		o.solrFaults = true
		o.Platform.Solr.Intercept(standin.SolrRoute, func(r *standin.Request, next standin.Route) standin.Reply {
			if content := string(r.Content); strings.Contains(content, `\"lifecycleEvent\":\"complete\"`) && !strings.Contains(content, `\"previousState\":null`) {
				lost.Store(true)
				return standin.Hangup()
			}
			return next(r)
		})
		d.start()
		o.Eventually("the ending's event is lost", lost.Load)
		o.Crash()
		o.UntilEnded(d.id, wire.Completed)
		d.assertMoves("assign start complete")
		assert.Equal(o, execution.Committed, d.artifacts()[0].Status)
		assert.Len(o, w.Jobs(), 1)
	})
}

func TestOrchestrationCompletesAPauseThatACrashInterrupted(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		w := o.newWorker(agents.ACP, agents.Answers("Forty-two."))
		d := o.accept(agents.NewExecution(w.Agent))
		// The process that saw the pause noted its checkpoint, and nothing more.
		require.NoError(o, d.BeginAttempt(o.Context(), 1, ""))
		for _, move := range []execution.Move{execution.Assign, execution.Start} {
			_, err := d.Try(o.Context(), store.Change{}, move)
			require.NoError(o, err)
		}
		_, err := d.UpdateClaim(o.Context(), 1, func(c *store.Claim) { c.Sender, c.Stopped, c.Checkpoint = "lost", true, "checkpoint-1" })
		require.NoError(o, err)
		d.start().parked(1, "reconcile")
		d.assertStory("assign start pause [checkpointed]")
		assert.Empty(o, w.Jobs())
	})
}

func TestOrchestrationReplacesAGrantThatALongPauseOutlived(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		d, w := o.paused(agents.ACP)
		o.Platform.IAM.ExpireGrants()
		_, err := d.UpdateHoldings(o.Context(), func(h *store.Holdings) { h.GrantIssuedAt = h.GrantIssuedAt.AddDate(0, 0, -2) })
		require.NoError(o, err)
		d.command(execution.CommandResume, "")
		d.ends(execution.Completed)
		_, grant, _ := o.Platform.IAM.Identify(w.Jobs()[1].Bearer())
		assert.Equal(o, o.Platform.IAM.Grants()[1].UID, grant)
		o.assertReleased()
	})
}

func TestOrchestrationWaitsForIAMBeforeItReattachesToAWorkerThatNeedsItsToken(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		const exchange = "POST /oauth/task-grants/{uid}/token"
		gate := make(chan struct{})
		w := o.newWorker(agents.A2AHybrid, working(gate))
		d := o.delegate(agents.NewExecution(o.rawWorker(execution.A2A, func(r *standin.Request) standin.Reply {
			if r.Header.Get("Authorization") == "" {
				return r.Violation("it came with no token")
			}
			return w
		})))
		d.until(execution.Running)
		restore := o.Platform.IAM.Answer(exchange, standin.Detail(http.StatusInternalServerError, "away"))
		w.Disconnect()
		o.Eventually("the step is tried again", func() bool {
			return o.Failed() || slices.ContainsFunc(o.Invocations(d.id), func(in stepcall.Invocation) bool { return in.Attempt > 1 })
		})
		restore()
		recovers(d, w, agents.A2AHybrid, gate)
	})
}
