package catalog_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/workflows/approval"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/test/platform/agents"
)

func TestOrchestrationStopsWhenItsWallClockSecondsAreSpent(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		w := o.newWorker(agents.A2AHybrid, working(nil))
		e := agents.NewExecution(w.Agent)
		e.Policy.Budget.WallClockSeconds = new(int64(2))
		d := o.accept(e)
		below := o.accept(agents.NewChild(e, w.Agent))
		assert.Equal(o, "wallClockSeconds", d.start().fails(execution.BudgetExhausted).Details["limit"])
		for _, job := range w.Jobs() {
			o.untilStopped(job)
		}
		assert.Equal(o, execution.Cancelled, below.now().Status)
	})
}

func TestAResultThatNeedsApprovalIsCommittedOnlyOnceItHasIt(t *testing.T) {
	onBindings(t, bothProtocols, func(o *orchestra, binding agents.Binding) {
		w := o.newWorker(binding, agents.Answers("Forty-two."))
		ask := func() (*delegated, string) {
			e := agents.NewExecution(w.Agent)
			e.Policy.ApprovalRequired = true
			d := o.delegate(e)
			return d, d.untilAsked()
		}
		committed := func(d *delegated) bool { return d.artifacts()[0].CommittedBy != "" }

		d, uid := ask()
		assert.False(o, committed(d))
		if binding == agents.A2AHybrid {
			o.Crash()
		}
		require.NoError(o, o.Signal(uid, approval.Input.Name, object{"approved": true}))
		d.ends(execution.Completed)
		assert.True(o, committed(d))
		assert.Len(o, w.Jobs(), 1)
		assert.Len(o, o.Platform.AIAgents.Approvals(), 1)

		d, uid = ask()
		require.NoError(o, o.Signal(uid, approval.Input.Name, object{"approved": false}))
		d.fails(execution.ApprovalDenied)
		assert.False(o, committed(d))

		d, uid = ask()
		d.command(execution.CommandCancel, "")
		d.ends(execution.Cancelled)
		o.UntilEnded(uid, wire.Cancelled)
		assert.False(o, committed(d))
	})
}

func TestASeatIsNotGivenAToolThatItsExecutionMayNotUse(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		agents.Launch(o.Platform, func(string) agents.Script { return agents.Answers("Done.") })
		o.settings.TeamsDir = o.TempDir()
		require.NoError(o, os.WriteFile(filepath.Join(o.settings.TeamsDir, "crew.yaml"),
			[]byte(`{id: crew, execution_mode: parallel, supervisor: {ref: lead}, agents: [{id: ana, tools: [search, shell]}]}`), 0o600))
		e := agents.NewExecution(execution.Agent{ID: "team:crew/ana", Protocol: execution.A2A})
		e.Policy.Permissions.Tools = []string{"search"}
		assert.Contains(o, o.delegate(e).fails(execution.PermissionDenied).Message, "shell")
		assert.Empty(o, o.Platform.Runtimes.All())
	})
}
