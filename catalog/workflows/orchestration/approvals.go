package orchestration

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"sync/atomic"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
	"github.com/datalayer/datalayer-durable/catalog/workflows/approval"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
	"github.com/datalayer/datalayer-durable/catalog/workflows/tasks"
)

// approvalLife is how long a person has to decide when the execution has no deadline.
const approvalLife = 24 * time.Hour

// approvals puts a worker's permission requests to the person, one at a time.
type approvals struct {
	turn chan struct{}
	// stopped ends when the worker is told to stop, which in ACP answers its open requests with no option.
	stopped    context.Context
	stopAsking context.CancelFunc
	// timedOutAt is when an approval last timed out, in Unix nanoseconds.
	timedOutAt atomic.Int64
}

func newApprovals() *approvals {
	stopped, stop := context.WithCancel(context.Background())
	return &approvals{turn: make(chan struct{}, 1), stopped: stopped, stopAsking: stop}
}

// deciding reports whether an approval is open, or timed out only a moment ago.
func (s *approvals) deciding() bool {
	return len(s.turn) > 0 || time.Since(time.Unix(0, s.timedOutAt.Load())) < bestEffortTimeout
}

// question is one permission request, as an approval. Its ids come from all that
// the person is shown, so the same request reaches the same approval and an altered one does not.
type question struct {
	taskUID string
	approval.Arguments
}

func (a *attempt) question(request worker.PermissionRequest) question {
	call, e := request.ToolCall, a.execution()
	identity := []string{e.ID, a.id, call.ID, call.Title, string(call.RawInput)}
	input := call.RawInput
	if len(input) > 0 && !bytes.HasPrefix(input, []byte("{")) {
		input = json.RawMessage(`{"input":` + string(input) + `}`)
	}
	return question{execution.DerivedID("tsk_", identity...), approval.Arguments{
		Owner:       tasks.Owner{UserUID: a.UserUID, OrgUID: a.orgUID(), AgentID: e.Agent.ID, Tool: worker.Summary(cmp.Or(call.Title, call.ID, "tool call")), Traceparent: a.Traceparent},
		ApprovalUID: execution.DerivedID("apr_", identity...), ToolCallID: call.ID, ToolArguments: input,
		ExpiresAt: catalog.Time{Time: *cmp.Or(e.Deadline(), new(execution.Now().Add(approvalLife)))},
	}}
}

// orgUID is the execution's account, unless that is the person's own.
func (a *attempt) orgUID() string {
	if a.AccountUID == a.UserUID {
		return ""
	}
	return a.AccountUID
}

// Permission asks the person, and holds the execution as waiting until they decide.
func (o *observer) Permission(parent context.Context, request worker.PermissionRequest) (string, error) {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	defer context.AfterFunc(o.stopped, cancel)()
	select {
	case o.turn <- struct{}{}:
		defer func() { <-o.turn }()
	case <-ctx.Done():
		return "", parent.Err()
	}

	q := o.question(request)
	event := execution.Event{AttemptID: execution.Text(o.id), ApprovalUID: execution.Text(q.ApprovalUID)}
	err := o.inOrder(ctx, func() error {
		asked := event
		asked.Type, asked.Message, asked.Data = execution.ApprovalRequested, execution.Text(q.Tool), execution.Data{"request": request.Raw, "taskUid": q.taskUID}
		return o.record.Append(ctx, asked)
	})
	var refusal *execution.Error
	if err == nil {
		refusal, err = o.decide(ctx, q)
	}
	if err == nil && refusal != nil {
		event.Type, event.Error, event.Message = execution.Errored, refusal, execution.Text(refusal.Message)
		err = o.record.Append(ctx, event)
	}
	if err == nil {
		_, err = o.try(ctx, store.Change{Attempt: o.number, ApprovalUID: q.ApprovalUID}, execution.Resume)
	}
	switch {
	case ctx.Err() != nil:
		return "", parent.Err()
	case err != nil:
		return "", err
	}
	return request.Option(refusal == nil), nil
}

// decide returns nil once the person approves, and otherwise why the request is refused.
func (o *observer) decide(ctx context.Context, q question) (*execution.Error, error) {
	if err := o.open(ctx, q); err != nil {
		o.call.Log.Warn("a permission request is refused without asking anybody", "error", err)
		return execution.Errorf(execution.ApprovalDenied, "%s is refused, because its approval could not be opened.", q.Tool), ctx.Err()
	}
	if _, err := o.try(ctx, store.Change{Attempt: o.number, Message: "Waiting for approval of " + q.Tool + ".", ApprovalUID: q.ApprovalUID}, execution.Wait); err != nil {
		return nil, err
	}
	decision, err := o.awaitDecision(ctx, q)
	if err == nil {
		_, err = o.record.UpdateClaim(ctx, o.number, func(c *store.Claim) { c.Approval = "" })
	}
	switch {
	case err != nil:
		return nil, err
	case decision.Decision == approval.TimedOut:
		o.timedOutAt.Store(time.Now().UnixNano())
		return execution.Errorf(execution.ApprovalTimedOut, "Nobody decided on %s in time.", q.Tool), nil
	case decision.Approved == nil:
		return execution.Errorf(execution.ApprovalDenied, "The approval of %s ended with no decision.", q.Tool), nil
	case !*decision.Approved:
		return execution.Errorf(execution.ApprovalDenied, "%s was refused.", q.Tool).
			With(execution.Data{"decidedBy": execution.Text(decision.DecidedBy), "note": execution.Text(decision.Note)}), nil
	}
	return nil, nil
}

// open writes the approval's row in mcp-tasks, and starts the run that is keyed on it.
func (a *attempt) open(ctx context.Context, q question) error {
	ctx, cancel := store.WithGrace(ctx) // a row is never left without its run
	defer cancel()
	if _, err := a.record.UpdateClaim(ctx, a.number, func(c *store.Claim) { c.Approval = q.taskUID }); err != nil {
		return err
	}
	row := tasks.Subject{ApprovalUID: q.ApprovalUID, OrgUID: q.OrgUID, Traceparent: q.Traceparent}.Fields()
	maps.Copy(row, solr.Fields{
		"status": tasks.InputRequired, "tool": q.Tool, "initiating_user": a.UserUID,
		"workflow_id": q.taskUID, "workflow_engine": a.platform.Settings.Engine, "queue": "approval",
	})
	err := tasks.NewStore(a.platform).Create(ctx, q.taskUID, row)
	if err == nil {
		_, err = a.call.Runs.Start(ctx, approval.Name, q.taskUID, q.Arguments)
	}
	return err
}

// awaitDecision reads the approval's row every tick until it has ended, or its time is up.
func (a *attempt) awaitDecision(ctx context.Context, q question) (decision approval.Decision, err error) {
	rows := tasks.NewStore(a.platform)
	for {
		expired := !time.Now().Before(q.ExpiresAt.Time)
		if row, found, err := rows.Get(ctx, q.taskUID); err != nil {
			a.call.Log.Warn("an approval's row could not be read", "error", err)
		} else if found && !row.Open() {
			_ = json.Unmarshal(row.Structured(), &decision) // one that failed or was cancelled holds no decision
			return decision, nil
		}
		if expired {
			// The run has the same deadline, and may have reached it first.
			decision = approval.Decision{Approved: new(false), Decision: approval.TimedOut}
			if err := unlessOver(a.call.Runs.Signal(ctx, q.taskUID, approval.Input.Name, decision, "timeout:"+q.taskUID)); err != nil {
				a.call.Log.Warn("an approval's run was not told of its timeout", "error", err)
			}
			return decision, ctx.Err()
		}
		if err := rest.Sleep(ctx, min(a.platform.Settings.Tick, time.Until(q.ExpiresAt.Time))); err != nil {
			return decision, err
		}
	}
}

// withdrawApproval cancels the approval that a worker is no longer waiting on, if there is one.
func (a *attempt) withdrawApproval(ctx context.Context, claim store.Claim) error {
	if claim.Approval == "" {
		return nil
	}
	if err := unlessOver(a.call.Runs.Cancel(ctx, claim.Approval, "the worker no longer waits for this approval")); err != nil {
		return err
	}
	_, err := a.record.UpdateClaim(ctx, a.number, func(c *store.Claim) { c.Approval = "" })
	return err
}
