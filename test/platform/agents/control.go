package agents

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

// The routes of the control plane that the service calls.
const (
	AnnounceRoute = "POST /orchestration/executions/{id}/announce"
	DelegateRoute = "POST /orchestration/executions/delegate"
)

// ControlPlane is ai-agents' part in the execution store, for one account. It starts no run: that is left to the test.
type ControlPlane struct {
	Account string
	Store   *store.Store

	p *standin.Platform
}

// NewControlPlane connects to the real Solr, past the proxy where tests cause outages.
func NewControlPlane(p *standin.Platform) *ControlPlane {
	p.UseSolr()
	direct, err := platform.New(platform.Settings{SolrURL: standin.RealSolr(p.T).URL, SolrFieldsFile: p.SolrFieldsFile, CallTimeout: 60}, nil)
	require.NoError(p.T, err)
	p.T.Cleanup(direct.Close)
	c := &ControlPlane{Account: "account-" + rand.Text(), Store: store.New(direct.Solr, ""), p: p}
	p.AIAgents.Handle(AnnounceRoute, standin.Person, func(r *standin.Request) standin.Reply {
		if r.URL.Query().Get("account_uid") != c.Account || r.Grant != "" {
			return r.Violation("it needs the account, and the person's own key")
		}
		return standin.Success("announced", true)
	})
	return c
}

// NewExecution returns a root execution for an agent, which retries with no backoff.
func NewExecution(agent execution.Agent) execution.Execution {
	e := execution.Default()
	e.ID, e.Agent, e.Objective.Goal = execution.DerivedID("exec_", rand.Text()), agent, "Count the rows."
	e.RootID, e.Recovery.RetryPolicy.InitialBackoffSeconds = e.ID, 0
	e.Trace.Traceparent = execution.Text("00-" + e.ID[len("exec_"):] + "-00f067aa0ba902b7-01")
	return e
}

// NewChild returns an execution under parent, in its trace.
func NewChild(parent execution.Execution, agent execution.Agent) execution.Execution {
	e := NewExecution(agent)
	e.ParentID, e.RootID, e.Depth, e.Trace = execution.Text(parent.ID), parent.RootID, parent.Depth+1, parent.Trace
	return e
}

// Accept stores an execution as executions.delegate does.
func (c *ControlPlane) Accept(e execution.Execution) *store.Record {
	record, err := c.accept(c.p.T.Context(), "key-"+e.ID, e)
	require.NoError(c.p.T, err)
	return record
}

func (c *ControlPlane) accept(ctx context.Context, key string, e execution.Execution) (*store.Record, error) {
	record, err := c.Store.Create(ctx, c.Account, key, e)
	if err == nil {
		err = record.Acknowledge(ctx, execution.Acknowledgement{Kind: execution.MilestoneReceived, Command: execution.CommandDelegate, IdempotencyKey: execution.Text(key)})
	}
	return record, err
}

// Receive stores a command, and returns its idempotency key. text is a steer's instructions, a resume's checkpoint, or a reason.
func (c *ControlPlane) Receive(record *store.Record, command, text string) string {
	t, key := c.p.T, "key-"+rand.Text()
	ack := execution.Acknowledgement{Kind: execution.MilestoneReceived, Command: execution.Text(command), IdempotencyKey: execution.Text(key)}
	if command == execution.CommandResume {
		ack.CheckpointID = execution.Text(text)
	} else if command != execution.CommandSteer {
		ack.Detail = execution.Text(text)
	}
	require.NoError(t, record.Acknowledge(t.Context(), ack))
	if command == execution.CommandSteer {
		require.NoError(t, record.Append(t.Context(), execution.Event{Type: execution.Steered, Message: execution.Text(text)}))
	}
	return key
}

// TakeDelegations serves the route on which a team's members are delegated.
func (c *ControlPlane) TakeDelegations() {
	c.p.AIAgents.Handle(DelegateRoute, standin.Person, func(r *standin.Request) standin.Reply {
		child := execution.Default()
		command := struct {
			Command, IdempotencyKey, Traceparent, ParentExecutionID, Slot string
			IssuedAt                                                      time.Time
			Agent                                                         *execution.Agent
			Objective                                                     *execution.Objective
			Context                                                       *execution.Manifest
			Policy                                                        *execution.Policy
			Recovery                                                      *execution.Recovery
			Trace                                                         *execution.Trace
		}{Agent: &child.Agent, Objective: &child.Objective, Context: &child.Context, Policy: &child.Policy, Recovery: &child.Recovery, Trace: &child.Trace}
		if broken := r.Decode(&command, "command", "issuedAt", "idempotencyKey", "parentExecutionId", "slot", "agent", "objective"); broken != nil {
			return broken
		}
		ctx := context.WithoutCancel(r.Context())
		record, err := c.Store.Open(ctx, r.URL.Query().Get("account_uid"), command.ParentExecutionID)
		if err != nil {
			return standin.JSON(http.StatusNotFound, standin.Object{"detail": execution.Errorf(execution.NotFound, "No such parent.")})
		}
		parent := record.Execution()
		child.ID, child.ParentID = execution.DerivedID("exec_", parent.ID, command.Slot), execution.Text(parent.ID)
		child.RootID, child.Depth, child.Trace = parent.RootID, parent.Depth+1, cmp.Or(child.Trace, parent.Trace)
		if record, err = c.accept(ctx, command.IdempotencyKey, child); err != nil {
			return r.Violation("the delegation was refused: %v", err)
		}
		return standin.JSON(http.StatusOK, standin.Object{"execution": record.Execution(), "dispatched": false})
	})
}
