package catalog_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
	standin "github.com/datalayer/datalayer-durable/test/platform"
	"github.com/datalayer/datalayer-durable/test/platform/agents"
)

var agentspec = execution.Agent{ID: "Data_Analyst:0.0.1", Capability: "count", Protocol: execution.A2A}

func (o *orchestra) launch(script agents.Script) *agents.Launched {
	return agents.Launch(o.Platform, func(string) agents.Script { return script })
}

func TestAnExecutionSurvivesEveryBoundary(t *testing.T) {
	survivesEveryBoundary(t, orchestrationScenario)
}

// orchestrationScenario holds all that an execution can: a grant, credits and a launched worker.
func orchestrationScenario(s *stage) play {
	o := newOrchestra(s)
	o.serveContext()
	launched := o.launch(agents.Answers("Forty-two."))
	e := agents.NewExecution(agentspec)
	e.Policy.Budget.Credits, e.Context.References = new(10.0), []execution.Reference{execution.NewReference("datalayer:notebook/mine@1")}
	d := o.accept(e)
	return play{UID: d.id, Caller: "ai-agents", Workflow: orchestration.Name, Arguments: d.arguments(), Check: func(run wire.Run) {
		jobs := 0
		for _, agent := range launched.Agents() {
			jobs += len(agent.Worker.Jobs())
		}
		s.atMostOnce(run, "the objective was sent", jobs)
		s.atMostOnce(run, "a runtime was launched", len(s.Platform.Runtimes.All()))
		s.atMostOnce(run, "the answer was written", len(s.Platform.Spacer.Calls("POST /lexicals")))
		if jobs == 0 {
			d.ends(execution.Cancelled)
			return
		}
		d.ends(execution.Completed)
		d.assertStory(plainSuccess)
		assert.Equal(s, execution.Committed, d.artifacts()[0].Status)
	}}
}

func TestOrchestrationBringsUpAWorkerForAnAgentspec(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		o.serveContext()
		o.settings.WorkerNetworks = "" // a launched worker is reached wherever Runtimes puts it
		launched := o.launch(agents.Answers(`{"nbformat":4,"cells":[]}`))
		o.Platform.Runtimes.OnLaunch(func(runtime *standin.Runtime) { runtime.Starting = true })
		e := agents.NewExecution(agentspec)
		e.Policy.Budget.Credits = new(10.0)
		e.Context.References = []execution.Reference{
			execution.NewReference("datalayer:notebook/mine@1"), execution.NewReference("datalayer:dataset/rows@3"), execution.NewReference("datalayer:notebook/theirs@1"),
		}
		e.Context.References[0].Access, e.Context.References[2].Required = execution.Writable, false
		d := o.delegate(e)
		o.Eventually("the runtime is launched", func() bool { return len(o.Platform.Runtimes.Running()) == 1 })
		d.parked(1, "resolve_worker")
		runtime := o.Platform.Runtimes.Running()[0]
		assert.Equal(o, []any{person, "orchestration-" + d.id, d.id, 5.0}, []any{runtime.Owner, runtime.GivenName, runtime.ParentReservationUID, runtime.CreditsLimit})
		assert.Equal(o, []standin.Reservation{{ID: d.id, Credits: 10, Resource: d.id, ResourceType: "execution-tree"}}, o.Platform.IAM.Reservations())
		o.Platform.Runtimes.Edit(runtime.Name, func(runtime *standin.Runtime) { runtime.Starting = false })

		assert.Empty(o, d.ends(execution.Completed).Agent.Endpoint)
		agent := launched.Agents()[0]
		assert.Equal(o, []string{"a2a-data-analyst", "Data_Analyst"}, []string{agent.Name, agent.AgentSpecID})
		job := agent.Worker.Jobs()[0]
		user, grantUID, _ := o.Platform.IAM.Identify(job.Bearer())
		assert.Equal(o, []string{person, ""}, []string{user, grantUID}, "a launched worker gets the person's key")
		grant := o.Platform.IAM.Grants()[0]
		_, grantUID, _ = o.Platform.IAM.Identify(job.Meta["credential"].(string))
		assert.Equal(o, grant.UID, grantUID)
		assert.Equal(o, grant.UID, o.Platform.Spacer.Calls("GET /notebooks/{uid}")[0].Grant)
		assert.Equal(o, "data:read notebooks:read notebooks:write", grant.Scopes)
		assert.JSONEq(o, `[{"type":"notebook","identifier":"mine","actions":["read","write"]},{"type":"dataset","identifier":"rows","actions":["read"]},
			{"type":"notebook","identifier":"theirs","actions":["read"]}]`, string(o.encode(grant.Details)))
		assert.Equal(o, execution.NotebookArtifact, d.artifacts()[0].Type)
		assert.Regexp(o, "^datalayer:notebook/", d.artifacts()[0].Reference)
		o.UntilEnded("orchestration-worker:"+d.id, wire.Completed)
		o.assertReleased()
	})
}

func TestOrchestrationReplacesALostSandbox(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		gate := make(chan struct{})
		launched := o.launch(working(gate))
		d := o.delegate(agents.NewExecution(agentspec))
		d.until(execution.Running)
		first := launched.Agents()[0]
		o.Platform.Runtimes.Edit(first.Runtime, func(runtime *standin.Runtime) { runtime.Gone = true })
		first.Worker.Disconnect()
		o.Eventually("another worker is up", func() bool { return len(launched.Agents()) == 2 })
		close(gate)
		d.ends(execution.Completed)
		d.assertMoves("assign start retry start complete")
		o.assertReleased()
	})
}

func TestOrchestrationFailsWhenItsSandboxDoesNotLaunch(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		o.Platform.Runtimes.Answer("POST /runtimes", standin.Detail(http.StatusUnprocessableEntity, "no such size"))
		assert.Contains(o, o.delegate(agents.NewExecution(agentspec)).fails(execution.WorkerUnreachable).Message, "no such size")
		o.assertReleased()
	})
}

func TestOrchestrationFailsARootWhoseCreditsIAMRefuses(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		o.Platform.IAM.Answer("POST /usage/reservations", standin.Detail(http.StatusConflict, "over the quota"))
		w := o.newWorker(agents.A2Av1, agents.Answers("Forty-two."))
		e := agents.NewExecution(w.Agent)
		e.Policy.Budget.Credits = new(10.0)
		assert.Equal(o, execution.PlatformBudget, o.delegate(e).fails(execution.BudgetExhausted).Details["budget"])
		assert.Empty(o, w.Jobs())
		o.assertReleased()
	})
}

func TestOrchestrationHoldsATreeToItsCredits(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		balance := func(charged, held float64) {
			o.Platform.IAM.Answer("GET /usage/reservations/{id}", standin.Success("reservation", object{"credits": 10, "charged_credits": charged, "held_credits": held}))
		}
		steady, doomed := o.newWorker(agents.A2Av1, working(nil)), o.newWorker(agents.A2Av1, working(nil))
		e := agents.NewExecution(steady.Agent)
		e.Policy.Budget.Credits = new(10.0)
		root := o.delegate(e)
		root.until(execution.Running)
		child := o.delegate(agents.NewChild(e, doomed.Agent))
		child.until(execution.Running)

		// Credits that are only held refuse a newcomer, and stop nobody.
		balance(4, 6)
		assert.Equal(o, execution.PlatformBudget, o.delegate(agents.NewChild(e, steady.Agent)).fails(execution.BudgetExhausted).Details["budget"])
		assert.Equal(o, execution.Running, root.now().Status)

		balance(10, 0)
		doomed.Restart()
		assert.Equal(o, execution.PlatformBudget, child.fails(execution.BudgetExhausted).Details["budget"])
		assert.Len(o, child.attempts(), 1)
		root.ends(execution.Cancelled)
		require.Len(o, steady.Jobs(), 1)
		o.untilStopped(steady.Jobs()[0])
		o.assertReleased()
	})
}

// team defines the team "crew" in a mode, and delegates to its supervisor.
func (o *orchestra) team(mode string) *delegated {
	o.settings.TeamsDir = o.TempDir()
	require.NoError(o, os.WriteFile(filepath.Join(o.settings.TeamsDir, "crew.yaml"), []byte(`
id: crew
execution_mode: `+mode+`
routing_instructions: Ask Ana first.
supervisor: {ref: "lead:1"}
agents:
  - {id: checker, name: Che, role: reviewer, goal: Check., depends_on: [ana, bob]}
  - {id: ana, role: analyst, goal: Count.}
  - {id: bob, goal: Recount.}`), 0o600))
	o.control.TakeDelegations()
	return o.delegate(agents.NewExecution(execution.Agent{ID: "team:crew/supervisor", Capability: "crew", Protocol: execution.A2A}))
}

func seatOf(agent string) string { return strings.TrimPrefix(agent, "a2a-team-crew-") }

func TestOrchestrationRunsATeamAndBriefsItsSupervisor(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		o, gate := newOrchestra(s), make(chan struct{})
		var prompts sync.Map
		agents.Launch(o.Platform, func(agent string) agents.Script {
			return func(job *agents.Job) agents.Outcome {
				_, again := prompts.LoadOrStore(seatOf(agent), job.Prompt)
				assert.False(o, again, "%s was asked twice", agent)
				job.Say(seatOf(agent) + " says 42")
				return job.Hold(gate)
			}
		})
		d := o.team("parallel")
		o.Eventually("both first members work at once", func() bool {
			running, err := o.control.Store.List(o.Context(), o.control.Account, store.Filter{Parent: d.id, Status: execution.Running})
			return err == nil && len(running) == 2
		})
		d.parked(1, "run_team_members")
		assert.Len(o, o.Platform.AIAgents.Calls(agents.DelegateRoute), 2)
		o.Crash()
		close(gate)
		e := d.ends(execution.Completed)

		checker, _ := prompts.Load("checker")
		assert.Regexp(o, `(?s)^Check\..*Count the rows\..*### ana \(analyst\)\n\nana says 42.*### bob \(bob\)\n\nbob says 42$`, checker)
		supervisor, _ := prompts.Load("supervisor")
		assert.Regexp(o, `(?s)^Count the rows\..*ana says 42.*bob says 42\n\n### Che \(reviewer\)\n\nchecker says 42$`, supervisor)
		assert.NotContains(o, string(o.encode(e)), "says 42")
		assert.Contains(o, string(o.Platform.AIAgents.Calls(agents.DelegateRoute)[0].Content), `"idempotencyKey":"`+d.id+`:ana"`)
		o.Eventually("the members let go", func() bool { return len(o.Platform.Runtimes.Running()) == 0 })
		assert.Len(o, o.Platform.Runtimes.All(), 4)
	})
}

func TestOrchestrationFailsATeamWithItsMember(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		bobWorks := make(chan struct{})
		agents.Launch(o.Platform, func(agent string) agents.Script {
			return func(job *agents.Job) agents.Outcome {
				if seatOf(agent) == "bob" {
					close(bobWorks)
					return working(nil)(job)
				}
				job.Hold(bobWorks)
				return agents.Rejects
			}
		})
		d := o.team("parallel")
		assert.Equal(o, "ana", d.fails(execution.WorkerRejected).Details["member"])
		cancelled, err := o.control.Store.List(o.Context(), o.control.Account, store.Filter{Parent: d.id, Status: execution.Cancelled})
		require.NoError(o, err)
		assert.Len(o, cancelled, 1)
		o.Eventually("the sandboxes stop", func() bool { return len(o.Platform.Runtimes.Running()) == 0 })
		assert.Len(o, o.Platform.Runtimes.All(), 3, "the checker is never placed")
	})
}

func TestOrchestrationLeavesASupervisorTeamToItsSupervisor(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		launched := o.launch(agents.Answers("Forty-two."))
		o.team("supervisor").ends(execution.Completed)
		assert.Empty(o, o.Platform.AIAgents.Calls(agents.DelegateRoute))
		supervisor := launched.Agents()[0]
		assert.Equal(o, "lead", supervisor.AgentSpecID)
		assert.Len(o, supervisor.Subagents["subagents"], 3)
		assert.Contains(o, supervisor.Worker.Jobs()[0].Prompt, "Ask Ana first.")
	})
}

func TestOrchestrationGivesUpOnARuntimeThatIsNeverHealthy(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		o.launch(agents.Answers("Forty-two."))
		o.Platform.Ingress.Answer("GET /health", standin.Detail(http.StatusBadGateway, "starting"))
		assert.Contains(o, o.delegate(agents.NewExecution(agentspec)).fails(execution.WorkerUnreachable).Message, "not healthy")
		o.assertReleased()
	})
}
