// Package approval is ApprovalWorkflow, which waits for a person's decision.
package approval

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/workflows/tasks"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// The workflow's name and queue.
const (
	Name  = "ApprovalWorkflow"
	Queue = "approval"
)

// CodeNotRequested fails a run whose approval could not be put in front of its person.
const CodeNotRequested = "APPROVAL_NOT_REQUESTED"

const (
	defaultTimeout  catalog.Seconds = 24 * 60 * 60
	requestAttempts                 = 5
)

// Arguments describe what is to be approved.
type Arguments struct {
	tasks.Owner
	ToolArguments json.RawMessage `json:"arguments,omitempty" alias:"tool_args" jsonschema:"the arguments of the tool call"`
	ApprovalUID   string          `json:"approval_uid,omitempty" alias:"approval_id"`
	ToolCallID    string          `json:"tool_call_id,omitempty"`
	RuntimeName   string          `json:"runtime_name,omitempty" alias:"pod_name"`
	ExpiresAt     catalog.Time    `json:"expires_at,omitzero" jsonschema:"when no decision becomes a refusal"`
	Timeout       catalog.Seconds `json:"timeout,omitempty" jsonschema:"the same, in seconds from the start; 24 hours by default"`

	// What the call concerns, for its task's row.
	NotebookUID string `json:"notebook_uid,omitempty"`
	CellID      string `json:"cell_id,omitempty"`
	SandboxUID  string `json:"sandbox_uid,omitempty"`
}

// Validate checks what the types cannot.
func (a *Arguments) Validate() error {
	if a.ToolArguments != nil && !bytes.HasPrefix(a.ToolArguments, []byte("{")) {
		return catalog.BadField("arguments", "must be an object")
	}
	if !a.ExpiresAt.IsZero() && a.Timeout != 0 {
		return catalog.BadField("timeout", "cannot be given together with expires_at")
	}
	return nil
}

func (a Arguments) deadline(run catalog.Run) time.Time {
	if !a.ExpiresAt.IsZero() {
		return a.ExpiresAt.Time
	}
	return run.Expiry(cmp.Or(a.Timeout, defaultTimeout))
}

// The words of Decision.Decision that the workflow itself uses.
const (
	Approved = "approved"
	Rejected = "rejected"
	TimedOut = "timed_out"
)

var approves = map[string]bool{
	Approved: true, "approve": true,
	Rejected: false, "reject": false, "denied": false, "deny": false, TimedOut: false, "expired": false,
}

// Decision is the payload of [Input], and the run's result. A checked one has both Approved and Decision.
type Decision struct {
	Approved   *bool  `json:"approved,omitempty" jsonschema:"required, unless decision says it"`
	Decision   string `json:"decision,omitempty"`
	DecidedBy  string `json:"decided_by,omitempty"`
	ApprovalID string `json:"approval_id,omitempty" alias:"approval_uid"`
	Note       string `json:"note,omitempty" catalog:"verbatim"`
}

// Validate refuses a decision that says nothing, or both things.
func (d *Decision) Validate() error {
	d.Decision = strings.ToLower(d.Decision)
	verdict, known := approves[d.Decision]
	switch {
	case d.Approved == nil && !known:
		return catalog.BadField("approved", "is required: true or false")
	case d.Approved == nil:
		d.Approved = &verdict
	case known && verdict != *d.Approved:
		return catalog.BadField("decision", "is %q, but approved is %t", d.Decision, *d.Approved)
	case d.Decision == "" && *d.Approved:
		d.Decision = Approved
	case d.Decision == "":
		d.Decision = Rejected
	}
	return nil
}

// Input decides the approval. It is taken once, and only until the deadline.
var Input = catalog.Signal[Decision]{Name: "input", Summary: "The decision.", Once: true}

// stepRequest is read by later steps.
var stepRequest = catalog.StepValue[string]{Step: "request_approval"}

// Workflow is the catalog entry.
func Workflow(p *platform.Platform) *catalog.Entry {
	return tasks.Track(p, catalog.Workflow[Arguments]{
		Name: Name, Queue: Queue, Heartbeat: time.Minute,
		Summary: "Waits for a person's decision. A timeout is a refusal.",
		Signals: []catalog.AnySignal{Input},
		SignalDeadline: func(_ string, run catalog.Run, args Arguments) time.Time {
			return args.deadline(run)
		},
		Steps: []catalog.Step[Arguments]{
			{Name: stepRequest.Step, Run: requester{p}.request, Retry: catalog.Retry{Attempts: requestAttempts}},
			{Name: "await_decision", Run: awaitDecision},
			{Name: "honour_decision", Run: honourDecision, When: catalog.OnFailure, Internal: true},
		},
	}, tasks.Options[Arguments]{
		Access: func(Arguments) (string, []platform.GrantDetail) { return "tools:use", nil },
		Learn: func(call *catalog.Call, subject *tasks.Subject) {
			id, _ := stepRequest.Get(call) // only a string is ever stored there
			subject.ApprovalUID = cmp.Or(subject.ApprovalUID, id)
		},
	})
}

type requester struct{ p *platform.Platform }

func (r requester) request(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	deadline := args.deadline(call.Run)
	if args.UserUID == "" || deadline.Before(call.StartedAt) {
		return stepRequest.Done("")
	}
	if args.ToolArguments == nil {
		args.ToolArguments = json.RawMessage("{}")
	}
	id, err := r.p.AIAgents.RequestApproval(ctx, r.p.As(args.Actor(call)), platform.ToolApproval{
		TaskID: call.UID, AgentID: cmp.Or(args.AgentID, args.ClientID, call.UID), RuntimeName: args.RuntimeName,
		ToolName: cmp.Or(args.Tool, "approval"), ToolArgs: args.ToolArguments,
		ToolCallID: cmp.Or(args.ToolCallID, args.ApprovalUID), ExpiresAt: deadline.UTC(),
	})
	switch {
	case err == nil:
		return stepRequest.Done(id)
	case catalog.IsFinal(err) || call.Attempt >= requestAttempts:
		return catalog.Refuse(CodeNotRequested, "the approval could not be put in front of the person: %v", err)
	default:
		return catalog.Fail(err)
	}
}

func awaitDecision(_ context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	decision, decided, err := Input.Received(call)
	switch {
	case err != nil:
		return catalog.Fail(err)
	case decided:
		return catalog.Result(decision)
	case call.Woke.Timer:
		id, err := stepRequest.Get(call)
		if err != nil {
			return catalog.Fail(err)
		}
		return catalog.Result(Decision{Approved: new(false), Decision: TimedOut, ApprovalID: id})
	default:
		return catalog.Await(catalog.Wait{
			Signals: []string{Input.Name}, Until: args.deadline(call.Run), Reason: "Waiting for a decision.", ForPerson: true,
		})
	}
}

// honourDecision lets a decision count that was accepted while the request was still failing: its sender was told
// that it did. The run has settled, so none can arrive after this look.
func honourDecision(_ context.Context, call *catalog.Call, _ Arguments) (catalog.Answer, error) {
	decision, decided, err := Input.Received(call)
	switch {
	case decided:
		return catalog.Rescue(decision)
	case err != nil || call.Woke.Timer || call.Outcome.Status == durabletype.Cancelled:
		return catalog.Answer{}, err
	default:
		return catalog.Await(catalog.Wait{Signals: []string{Input.Name}, For: time.Millisecond})
	}
}
