// Package tasks shows a run as the task that a client polls: its row in mcp-tasks, the notices that its person gets,
// and the task grant that it acts with.
package tasks

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
)

// Owner is the arguments that every task has. Embed it in a workflow's arguments.
type Owner struct {
	UserUID     string `json:"user_uid,omitempty" alias:"initiating_user,initiating_user_uid" jsonschema:"the person whom the run acts for"`
	OrgUID      string `json:"org_uid,omitempty"`
	ClientID    string `json:"client_id,omitempty" alias:"initiating_client" jsonschema:"the MCP client that asked"`
	AgentID     string `json:"agent_id,omitempty" alias:"agent_uid"`
	Tool        string `json:"tool,omitempty" alias:"tool_name" jsonschema:"the tool whose call this is"`
	Traceparent string `json:"traceparent,omitempty" jsonschema:"the W3C trace that the steps join"`

	UsageAccountUID string `json:"usage_account_uid,omitempty" jsonschema:"the account that spans are filed under"`
	AccountUID      string `json:"account_uid,omitempty" jsonschema:"the same, unless the run that started this one has an account"`
}

// TaskOwner implements [Owned].
func (o Owner) TaskOwner() Owner { return o }

// Owned is arguments that embed [Owner].
type Owned interface{ TaskOwner() Owner }

// Actor is whom a step of a tracked workflow acts for: the run's task grant if it has one, else its person.
func (o Owner) Actor(call *catalog.Call) platform.Actor {
	actor := platform.Actor{RunUID: call.UID, UserUID: o.UserUID}
	// An operator's fork has its source's grant in its history, and must neither use nor revoke it.
	if slices.Contains(grantedCallers, call.StartedBy) {
		actor.GrantUID, _ = stepIssueGrant.Get(call) // only a string is ever stored there
	}
	return actor
}

// Options are what differs between tracked workflows.
type Options[A any] struct {
	// Access is the scopes and details that a task grant needs.
	Access func(args A) (scopes string, details []platform.GrantDetail)
	// Render, if set, replaces the default text of the task's result, which is the run's result as JSON.
	Render func(call *catalog.Call) (Rendering, error)
	// Learn, if set, adds to the subject what the steps so far have found out.
	Learn func(call *catalog.Call, subject *Subject)
	// Unlisted leaves project_task out of the published steps.
	Unlisted bool
}

// Rendering is a result as an MCP client reads it.
type Rendering struct {
	Text    string
	IsError bool
	Outputs []Output
	// Structured, if set, is shown in place of the run's result, and for a cancelled run too.
	Structured json.RawMessage
}

// Output summarises one output of a cell.
type Output struct {
	Index      int    `json:"index"`
	OutputType string `json:"output_type"`
	MimeType   string `json:"mime_type,omitempty"`
	Text       string `json:"text,omitempty"`
}

type toolResult struct {
	Content    []textContent   `json:"content"`
	Structured json.RawMessage `json:"structuredContent,omitempty"`
	IsError    bool            `json:"isError,omitempty"`
}

type textContent struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// stepIssueGrant is read by later steps.
var stepIssueGrant = catalog.StepValue[string]{Step: "issue_grant"}

// Only these callers' task uids are MCP tasks, which is what IAM issues grants for.
var grantedCallers = []string{"jupyter-mcp-server", "contents"}

// Track completes a workflow with what every task needs: a grant before its steps, the projection of its waits,
// and after its steps project_task, the notices and the grant's release.
func Track[A Owned](p *platform.Platform, workflow catalog.Workflow[A], options Options[A]) *catalog.Entry {
	t := tracker[A]{p: p, store: NewStore(p), queue: workflow.Queue, Options: options}
	workflow.Project, workflow.Halts = t.projectActivity, t
	workflow.Steps = slices.Concat(
		// Always, because a grant whose uid was not recorded could not be revoked.
		[]catalog.Step[A]{{Name: stepIssueGrant.Step, Run: t.issueGrant, When: catalog.Always, Internal: true, Retry: catalog.Retry{Attempts: 5}}},
		workflow.Steps,
		[]catalog.Step[A]{
			{Name: "project_task", Run: t.projectEnding, When: catalog.Ending, Internal: options.Unlisted},
			// A grant that cannot be revoked expires within a day, so that does not hold the run open for long.
			{Name: "close_task", Run: t.close, When: catalog.Ending, Internal: true, Retry: catalog.Retry{Attempts: 8}},
		},
	)
	return workflow.Entry()
}

type tracker[A Owned] struct {
	Options[A]
	p     *platform.Platform
	store Store
	queue string
}

func (t tracker[A]) issueGrant(ctx context.Context, call *catalog.Call, args A) (catalog.Answer, error) {
	owner := args.TaskOwner()
	if owner.UserUID == "" || !slices.Contains(grantedCallers, call.StartedBy) || !t.p.IAM.Usable() {
		return stepIssueGrant.Done("")
	}
	grant := platform.Grant{TaskUID: call.UID, UserUID: owner.UserUID, OrgUID: owner.OrgUID}
	grant.Scopes, grant.Details = t.Access(args)
	uid, err := t.p.IAM.IssueGrant(ctx, grant)
	if err != nil {
		return catalog.Fail(fmt.Errorf("issuing the task's grant: %w", err))
	}
	return stepIssueGrant.Done(uid)
}

func (t tracker[A]) close(ctx context.Context, call *catalog.Call, args A) (catalog.Answer, error) {
	owner := args.TaskOwner()
	actor := owner.Actor(call)
	defer t.p.Credentials.Forget(actor)
	if err := t.tellEnding(ctx, call, owner, actor); err != nil || actor.GrantUID == "" {
		return catalog.Answer{}, err
	}
	return catalog.Answer{}, t.p.IAM.RevokeGrant(ctx, actor.GrantUID, "the task is "+string(call.Outcome.Status))
}
