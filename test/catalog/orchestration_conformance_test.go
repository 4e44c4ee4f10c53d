package catalog_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/workflows/approval"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
	adapter "github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
	standin "github.com/datalayer/datalayer-durable/test/platform"
	"github.com/datalayer/datalayer-durable/test/platform/agents"
)

const plainSuccess = "assign [received] start [started] complete [completed]"

func TestOrchestrationDelegatesAndGetsAnArtifactBack(t *testing.T) {
	onBindings(t, agents.Bindings, func(o *orchestra, binding agents.Binding) {
		w := o.newWorker(binding, agents.Answers("Forty-two."))
		d := o.delegate(agents.NewExecution(w.Agent))
		e := d.ends(execution.Completed)
		d.assertStory(plainSuccess)
		assert.Equal(o, orchestration.Result{ExecutionID: d.id, Attempt: 1, Status: execution.Completed},
			decoded[orchestration.Result](o, o.UntilEnded(d.id, wire.Completed).Result))

		require.Len(o, w.Jobs(), 1)
		job, attempt := w.Jobs()[0], d.attempts()[0]
		assert.Equal(o, "Count the rows.", job.Prompt)
		assert.Contains(o, job.Header.Get("Traceparent"), e.Trace.ID())
		assert.Contains(o, []execution.Text{attempt.ProtocolTaskID, attempt.SessionID}, execution.Text(job.Handle))
		assert.Equal(o, &execution.Usage{InputTokens: new(int64(11)), OutputTokens: new(int64(7)), Currency: "USD"}, attempt.Usage)
		assert.True(o, attempt.StartedAt != nil && attempt.EndedAt != nil)
		_, grant, _ := o.Platform.IAM.Identify(job.Bearer())
		assert.NotEmpty(o, grant, "a worker that the caller named gets the execution's token, not the person's key")
		assert.Equal(o, object{"credential": job.Bearer()}, job.Meta)

		artifacts, hash := d.artifacts(), execution.ContentHash("Forty-two.")
		require.Len(o, artifacts, 1)
		assert.Equal(o, execution.Committed, artifacts[0].Status)
		assert.Equal(o, hash, artifacts[0].Provenance[0].ContentHash)
		assert.Equal(o, e.Trace.ID(), artifacts[0].Provenance[0].TraceID)
		items := o.Platform.Spacer.Items()
		require.Len(o, items, 1)
		assert.Equal(o, execution.Text("datalayer:document/"+items[0].UID+"@")+hash, artifacts[0].Reference)
		assert.Contains(o, items[0].Content, "Forty-two.")
		assert.Contains(o, o.Platform.Spacer.Calls("POST /lexicals")[0].FormValue("metadata"), `"attempt_id":"`+attempt.ID)

		reports := d.noted("adapterCapabilities")
		require.Len(o, reports, 1)
		report := decoded[adapter.Capabilities](o, o.encode(reports[0].Data["adapterCapabilities"]))
		assert.Equal(o, map[agents.Binding]string{
			agents.A2Av1: "[delegate cancel subscribe]", agents.A2Av03: "[delegate cancel subscribe]", agents.A2AHybrid: "[delegate cancel subscribe]",
			agents.ACP: "[delegate steer cancel subscribe]", agents.ACPNoLoad: "[delegate steer cancel]",
		}[binding], fmt.Sprint(report.Supported))
		assert.Len(o, report.Unsupported, 9-len(report.Supported))
		assert.Len(o, o.Platform.AIAgents.Calls(agents.AnnounceRoute), 4, "after three moves, and at the end")
		o.assertReleased()
	})
}

func TestOrchestrationStreamsProgressBeforeCompletion(t *testing.T) {
	onBindings(t, agents.Bindings, func(o *orchestra, binding agents.Binding) {
		gate := make(chan struct{})
		d := o.delegate(agents.NewExecution(o.newWorker(binding, working(gate)).Agent))
		var seen []execution.Event
		o.Eventually("the first words are stored", func() bool {
			seen = d.events()
			return slices.ContainsFunc(seen, func(event execution.Event) bool { return event.Type == execution.Progress && event.Message == "Forty" })
		})
		assert.Equal(o, execution.Running, d.now().Status)
		close(gate)
		d.ends(execution.Completed)
		assert.Equal(o, d.events(), append(seen, executionEvents(o.T, d.Record, seen[len(seen)-1].Sequence)...))
		assert.Equal(o, "Forty-two.", d.answer())
	})
}

func TestOrchestrationTellsARejectionFromAWorkerThatBroke(t *testing.T) {
	onBindings(t, agents.Bindings, func(o *orchestra, binding agents.Binding) {
		w := o.newWorker(binding, func(job *agents.Job) agents.Outcome {
			if job.Number == 1 {
				return agents.Rejects
			}
			job.Begin()
			return agents.Breaks
		})
		rejected := o.delegate(agents.NewExecution(w.Agent))
		refusal := rejected.fails(execution.WorkerRejected)
		assert.False(o, refusal.Retryable)
		assert.EqualValues(o, "adapter:"+binding.Protocol(), refusal.Source)
		rejected.assertStory("assign [received] fail")

		broken := o.delegate(agents.NewExecution(w.Agent))
		assert.True(o, broken.fails(execution.Internal).Retryable)
		broken.assertStory("assign [received] start [started] fail")
		assert.Len(o, w.Jobs(), 2)
	})
}

// recovers checks an execution whose first attempt was cut off while its worker waited for gate.
func recovers(d *delegated, w *agents.Worker, binding agents.Binding, gate chan struct{}) {
	first := w.Jobs()[0]
	d.untilNoted("reattached")
	if binding.Protocol() == execution.A2A {
		d.untilNoted("state")
		assert.Equal(d.T, execution.Running, d.now().Status)
		close(gate)
		d.ends(execution.Completed)
		d.assertMoves("assign start complete")
		assert.Len(d.T, w.Jobs(), 1)
		assert.EqualValues(d.T, first.Handle, d.attempts()[0].ProtocolTaskID)
		assert.Equal(d.T, "Forty-two.", d.answer())
		return
	}

	// ACP can't say how the turn ended, so the attempt is lost: its turn is stopped, and a new session starts over.
	d.untilStopped(first)
	close(gate)
	d.ends(execution.Completed)
	d.assertMoves("assign start retry start complete")
	attempts, jobs := d.attempts(), w.Jobs()
	require.Len(d.T, jobs, 2)
	assert.Empty(d.T, first.Steers, "the first session was prompted again")
	assert.True(d.T, attempts[0].Lost())
	assert.EqualValues(d.T, first.Handle, attempts[0].SessionID)
	assert.EqualValues(d.T, jobs[1].Handle, attempts[1].SessionID)
	assert.Equal(d.T, binding == agents.ACP, len(d.noted("replayed")) > 0)
	assert.Equal(d.T, binding == agents.ACPNoLoad, len(d.faults(execution.UnsupportedOperation)) > 0)
}

func TestOrchestrationReattachesAfterADisconnect(t *testing.T) {
	onBindings(t, agents.Bindings, func(o *orchestra, binding agents.Binding) {
		gate := make(chan struct{})
		w := o.newWorker(binding, working(gate))
		d := o.delegate(agents.NewExecution(w.Agent))
		d.until(execution.Running)
		w.Disconnect()
		recovers(d, w, binding, gate)
	})
}

func TestOrchestrationRecoversFromACrashWithoutSendingAgain(t *testing.T) {
	t.Parallel()
	for _, binding := range agents.Bindings {
		t.Run(string(binding), func(t *testing.T) {
			onEachEngine(t, func(s *stage) {
				o, gate := newOrchestra(s), make(chan struct{})
				w := o.newWorker(binding, working(gate))
				d := o.delegate(agents.NewExecution(w.Agent))
				d.until(execution.Running)
				o.Crash()
				recovers(d, w, binding, gate)
				assert.Len(o, o.Platform.IAM.Grants(), 1)
				o.assertReleased()
			})
		})
	}
}

func TestOrchestrationKeepsARepeatedMilestoneAndMovesNothing(t *testing.T) {
	onBindings(t, agents.Bindings, func(o *orchestra, binding agents.Binding) {
		gate := make(chan struct{})
		d := o.delegate(agents.NewExecution(o.newWorker(binding, func(job *agents.Job) agents.Outcome {
			job.Begin()
			job.Begin()
			return job.Hold(gate)
		}).Agent))
		o.Eventually("the worker has started", func() bool { return slices.Contains(d.story(), "[started]") })
		for _, again := range []execution.Milestone{execution.MilestoneStarted, execution.MilestoneReceived} {
			require.NoError(o, d.Acknowledge(o.Context(), execution.Acknowledgement{Kind: again, AttemptID: d.now().CurrentAttemptID}))
		}
		close(gate)
		d.ends(execution.Completed)
		d.assertStory("assign [received] start [started] [started] [received] complete [completed]")
	})
}

func TestOrchestrationRunsADuplicateDeliveryOnce(t *testing.T) {
	onBindings(t, agents.Bindings, func(o *orchestra, binding agents.Binding) {
		w := o.newWorker(binding, agents.Answers("Forty-two."))
		d := o.delegate(agents.NewExecution(w.Agent))
		d.ends(execution.Completed)
		d.start()
		o.UntilEnded(o.Start("ai-agents", orchestration.Name, d.arguments()), wire.Completed)

		repeat := agents.NewExecution(w.Agent)
		found, err := o.control.Store.Create(o.Context(), o.control.Account, "key-"+d.id, repeat)
		require.NoError(o, err)
		assert.Equal(o, d.now(), found.Execution())
		repeat.Objective.Goal = "Count the columns."
		_, err = o.control.Store.Create(o.Context(), o.control.Account, "key-"+d.id, repeat)
		require.ErrorContains(o, err, string(execution.Conflict))
		assert.Len(o, w.Jobs(), 1)
		d.assertStory(plainSuccess)
	})
}

func TestOrchestrationRetriesLostWorkOnASuccessorRun(t *testing.T) {
	onBindings(t, agents.Bindings, func(o *orchestra, binding agents.Binding) {
		w := o.newWorker(binding, func(job *agents.Job) agents.Outcome {
			if job.Number == 1 {
				return working(nil)(job)
			}
			return agents.Answers("Forty-two.")(job)
		})
		d := o.delegate(agents.NewExecution(w.Agent))
		d.until(execution.Running)
		w.Restart()
		d.ends(execution.Completed)
		d.assertMoves("assign start retry start complete")
		assert.Len(o, d.noted("outcome"), 1, "the ending is recorded as unknown first")

		successor := d.id + ":attempt-2"
		assert.Equal(o, successor, decoded[orchestration.Result](o, o.Describe(d.id).Result).Successor)
		assert.JSONEq(o, string(o.Describe(d.id).Arguments), string(o.Describe(successor).Arguments))
		attempts := d.attempts()
		assert.True(o, attempts[0].Lost())
		assert.EqualValues(o, attempts[1].ID, d.artifacts()[0].CommittedBy)
		assert.Len(o, o.Platform.IAM.Grants(), 1)
		uids, err := o.Catalog().Orchestration.RunUIDs(o.Context(), o.control.Account, d.id)
		require.NoError(o, err)
		assert.Equal(o, []string{successor, d.id}, uids)
		o.assertReleased()
	})
}

func TestOrchestrationLetsTheFirstOfCancelAndCompletionStand(t *testing.T) {
	onBindings(t, agents.Bindings, func(o *orchestra, binding agents.Binding) {
		w := o.newWorker(binding, func(job *agents.Job) agents.Outcome {
			job.Stubborn.Store(true)
			job.Say("Forty-two.")
			if job.Number == 1 {
				<-job.Stopped()
			}
			return agents.Completes
		})
		cancelled := o.delegate(agents.NewExecution(w.Agent))
		cancelled.until(execution.Running)
		cancelled.command(execution.CommandCancel, "Never mind.")
		assert.EqualValues(o, "Never mind.", cancelled.ends(execution.Cancelled).StatusMessage)
		assert.Len(o, cancelled.faults(execution.InvalidTransition), 1)
		assert.Equal(o, execution.Registered, cancelled.artifacts()[0].Status)

		completed := o.delegate(agents.NewExecution(w.Agent))
		completed.ends(execution.Completed)
		moved, err := completed.Observe(o.Context(), store.Change{}, execution.Cancel)
		require.NoError(o, err)
		assert.False(o, moved)
		completed.assertStory(plainSuccess + " !invalid_transition")
	})
}

// asking is the script that requests permission and answers with the option it was given.
func asking(job *agents.Job) agents.Outcome {
	return agents.Answers("got " + job.Ask("delete_file"))(job)
}

func TestOrchestrationRefusesAPermissionThatNobodyDecides(t *testing.T) {
	onBindings(t, []agents.Binding{agents.ACP, agents.ACPNoLoad}, func(o *orchestra, binding agents.Binding) {
		// On a loaded machine the deadline may come before the execution waits for the decision, so it is put further off until it doesn't.
		w := o.newWorker(binding, asking)
		for allowance := time.Second; ; allowance *= 2 {
			e := agents.NewExecution(w.Agent)
			e.Policy.Deadline = new(execution.Now().Add(allowance))
			d := o.delegate(e)
			o.UntilEnded(d.id, wire.Completed)
			if !slices.Contains(d.story(), "wait") && allowance < patience/4 {
				continue
			}
			d.ends(execution.Completed)
			d.assertStory("assign [received] start [started] wait !approval_timed_out resume complete [completed]")
			assert.Equal(o, "got reject-once", d.answer())
			child := o.UntilEnded(d.noted("taskUid")[0].Data["taskUid"].(string), wire.Completed)
			assert.Equal(o, approval.TimedOut, decoded[approval.Decision](o, child.Result).Decision)
			return
		}
	})
}

func TestOrchestrationStopsAtTheModelBudgetAndCancelsWhatIsBelow(t *testing.T) {
	onBindings(t, agents.Bindings, func(o *orchestra, binding agents.Binding) {
		w := o.newWorker(binding, func(job *agents.Job) agents.Outcome {
			job.Begin()
			return agents.OverBudget
		})
		root := o.accept(agents.NewExecution(w.Agent))
		e := agents.NewChild(root.Execution(), w.Agent)
		e.Policy.Budget.OutputTokens = new(int64(5))
		d, sibling := o.accept(e), o.accept(agents.NewChild(root.Execution(), w.Agent))
		grandchild := o.accept(agents.NewChild(o.accept(agents.NewChild(e, w.Agent)).Execution(), w.Agent))

		failure := d.start().fails(execution.BudgetExhausted)
		assert.False(o, failure.Retryable)
		assert.Equal(o, execution.Data{"budget": "model", "limit": "outputTokens", "delegated": true}, failure.Details)
		require.Len(o, w.Jobs(), 1)
		assert.Equal(o, "map[outputTokens:5]", fmt.Sprint(w.Jobs()[0].Meta["budget"]))
		assert.Equal(o, execution.Cancelled, grandchild.now().Status)
		assert.Equal(o, execution.Created, root.now().Status)
		assert.Equal(o, execution.Created, sibling.now().Status)
	})
}

func TestOrchestrationChecksContextBeforeBuyingCompute(t *testing.T) {
	t.Parallel()
	for uri, want := range map[string]execution.Code{
		"datalayer:notebook/theirs@1": execution.PermissionDenied,
		"datalayer:document/gone@1":   execution.ContextUnavailable,
		"datalayer:dataset/rows@2":    execution.Conflict,
		"datalayer:snapshot/down@1":   execution.ContextUnavailable,
		"datalayer:cell/c@1":          execution.ContextUnavailable,
		"datalayer:notebook/mine@1":   execution.ContextExpired,
	} {
		t.Run(uri, func(t *testing.T) {
			orchestrated(t, func(o *orchestra) {
				o.serveContext()
				e := agents.NewExecution(execution.Agent{ID: "analyst", Protocol: execution.A2A})
				e.Context.References = []execution.Reference{execution.NewReference(uri)}
				if want == execution.ContextExpired {
					e.Context.ExpiresAt = new(execution.Now())
				}
				d := o.delegate(e)
				refusal := d.fails(want)
				assert.Equal(o, strings.Contains(uri, "down"), refusal.Retryable)
				assert.EqualValues(o, "orchestration.context", refusal.Source)
				d.assertStory("fail")
				o.UntilFailed(d.id, string(want))
				assert.Empty(o, o.Platform.Runtimes.All())
				o.assertReleased()
			})
		})
	}
}

func (o *orchestra) serveContext() {
	o.Platform.AllowPersonsAt(o.Platform.Contents.Service)
	o.Platform.Spacer.Add(standin.Item{Kind: "notebook", UID: "mine", Owner: person})
	o.Platform.Spacer.Add(standin.Item{Kind: "notebook", UID: "theirs", Owner: "somebody-else"})
	o.Platform.Contents.Handle("GET /sources/{uid}", standin.Person, func(*standin.Request) standin.Reply {
		return standin.JSON(http.StatusOK, object{"uid": "rows", "version": 3})
	})
	o.Platform.Runtimes.Handle("GET /sandbox-snapshots/{uid}", standin.Person, func(*standin.Request) standin.Reply {
		return standin.Detail(http.StatusInternalServerError, "down")
	})
}

func TestOrchestrationKeepsALaterCommitAsSuperseded(t *testing.T) {
	onBindings(t, bothProtocols, func(o *orchestra, binding agents.Binding) {
		w := o.newWorker(binding, agents.Answers("Forty-two."))
		w.Down.Store(true)
		d := o.accept(agents.NewExecution(w.Agent))
		// Attempt 1 was taken for lost, yet commits before its successor does.
		var late sync.Once
		o.Around(func(ctx context.Context, in stepcall.Invocation, invoke func() stepcall.Reply) stepcall.Reply {
			if in.Run.UID != d.id {
				late.Do(func() {
					assert.NoError(o, d.Register(ctx, 1, artifactOf(d.Record, 1, "art_first"), "Forty-one."))
					_, err := d.Commit(ctx, 1)
					assert.NoError(o, err)
					w.Down.Store(false)
				})
			}
			return invoke()
		})
		d.start().ends(execution.Completed)
		artifacts := d.artifacts()
		require.Len(o, artifacts, 2)
		assert.Equal(o, execution.Committed, artifacts[0].Status)
		assert.Equal(o, execution.Superseded, artifacts[1].Status)
		assert.EqualValues(o, "art_first", artifacts[1].SupersededBy)
		assert.NotEmpty(o, artifacts[1].Reference)
		assert.Equal(o, execution.Data{"committed": []any{"art_first"}, "won": false}, d.noted("committed")[1].Data)
	})
}
