// Package contents is ContentsOperationWorkflow, which mirrors a transfer, a query or an attachment as a task.
// Contents does the work; the mirror only reads its state and passes a cancel on.
package contents

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/workflows/tasks"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// The workflow's name and queue.
const (
	Name  = "ContentsOperationWorkflow"
	Queue = "contents"
)

// CodeFailed fails a run whose work failed with no code of its own.
const CodeFailed = "CONTENTS_FAILED"

const unusable = "DATALAYER_CONTENTS_URL or DATALAYER_CONTENTS_API_KEY is not set, so the work can be neither read nor cancelled"

// Polls slow down to one in this many ticks: a minute, at the usual tick.
const slowestPoll = 30

// Arguments name the work.
type Arguments struct {
	tasks.Owner
	OperationUID  string `json:"operation_uid,omitempty"`
	QueryUID      string `json:"query_uid,omitempty"`
	AttachmentUID string `json:"attachment_uid,omitempty"`
}

// Validate checks that one piece of work is named. A query or an attachment may also name the operation behind it.
func (a *Arguments) Validate() error {
	if _, uid := a.work(); uid == "" {
		return catalog.BadField("operation_uid", "is required, unless query_uid or attachment_uid is given")
	}
	if a.QueryUID != "" && a.AttachmentUID != "" {
		return catalog.BadField("attachment_uid", "cannot be given together with query_uid")
	}
	return nil
}

func (a Arguments) work() (platform.ContentsFamily, string) {
	switch {
	case a.QueryUID != "":
		return platform.Queries, a.QueryUID
	case a.AttachmentUID != "":
		return platform.Attachments, a.AttachmentUID
	default:
		return platform.Operations, a.OperationUID
	}
}

// endings maps each of Contents' states to how it ends the task. A state that ends nothing maps to nothing.
var endings = map[string]durabletype.Status{
	"pending": "", "running": "", "cancelling": "", "requested": "", "preparing": "", "revoking": "",
	"succeeded": durabletype.Completed, "ready": durabletype.Completed, "degraded": durabletype.Completed,
	"failed":    durabletype.Failed,
	"cancelled": durabletype.Cancelled, "revoked": durabletype.Cancelled,
}

// Report is the payload of [Changed]: the work's state, or nothing to have Contents asked.
type Report struct {
	platform.Work `unused:"uid,operation_uid,operation_kind,attempt,max_attempts,sandbox_uid,source_uid,created_at,updated_at,error.retryable"`
}

// Validate refuses a state that Contents does not have.
func (r *Report) Validate() error {
	r.Status = strings.ToLower(r.Status)
	if _, known := endings[r.Status]; !known && r.Status != "" {
		return catalog.BadField("status", "is %q, which is not a state of Contents", r.Status)
	}
	return nil
}

// Changed tells the mirror of a new state sooner than its next poll would.
var Changed = catalog.Signal[Report]{Name: "operation_done", Summary: "The work's state, as Contents reports it."}

// Mirrored is the run's result.
type Mirrored struct {
	Family platform.ContentsFamily `json:"family"`
	UID    string                  `json:"uid"`
	platform.Work
}

// The steps whose values later steps read.
var (
	stepClaim = catalog.StepValue[platform.Work]{Step: "claim_operation"}
	stepRun   = catalog.StepValue[platform.Work]{Step: "run_operation"}
)

// Workflow is the catalog entry.
func Workflow(p *platform.Platform) *catalog.Entry {
	s := steps{p}
	return tasks.Track(p, catalog.Workflow[Arguments]{
		Name: Name, Queue: Queue, Heartbeat: time.Minute,
		Summary:  "Mirrors a transfer, a query or an attachment of Contents as a task.",
		Signals:  []catalog.AnySignal{Changed},
		OnCancel: s.tellContents,
		Steps: []catalog.Step[Arguments]{
			{Name: stepClaim.Step, Run: s.claim},
			{Name: stepRun.Step, Run: s.follow, AtMostOnce: true, Resume: s.follow},
			{Name: "mirror_state", Run: mirror},
			{Name: "confirm_cancel", Run: s.confirmCancel, When: catalog.OnFailure, Internal: true},
		},
	}, tasks.Options[Arguments]{Access: func(Arguments) (string, []platform.GrantDetail) { return "data:read", nil }})
}

type steps struct{ p *platform.Platform }

// claim fails the run only if Contents denies the work. The work goes on through an outage, and so does its mirror.
func (s steps) claim(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	if !s.p.Contents.Usable() {
		call.Log.Warn(unusable)
	}
	work, err := s.read(ctx, call, args)
	if err != nil {
		return catalog.Fail(err)
	}
	return stepClaim.Done(work)
}

// read returns no state, and no error, when Contents cannot be asked.
func (s steps) read(ctx context.Context, call *catalog.Call, args Arguments) (platform.Work, error) {
	if !s.p.Contents.Usable() {
		return platform.Work{}, nil
	}
	family, uid := args.work()
	work, err := s.p.Contents.Work(ctx, family, uid)
	if err != nil && !catalog.IsFinal(err) {
		call.Log.Warn("Contents cannot be asked for now", "error", err)
		return platform.Work{}, nil
	}
	return work, err
}

type following struct {
	Polls  int    `json:"polls"`
	Status string `json:"status"`
}

func (s steps) follow(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	work, err := s.latest(ctx, call, args)
	if err != nil {
		return catalog.Fail(err)
	}
	if endings[work.Status] != "" {
		return stepRun.Done(work)
	}
	state, err := catalog.StateOf[following](call)
	if err != nil {
		return catalog.Fail(err)
	}
	state = following{Polls: state.Polls + 1, Status: cmp.Or(work.Status, state.Status)}
	wait := catalog.Wait{Signals: []string{Changed.Name}, State: state, Reason: "Waiting for Contents."}
	if state.Status != "" {
		wait.Reason = "Contents reports " + state.Status + "."
	}
	if s.p.Contents.Usable() {
		wait.For = time.Duration(min(state.Polls, slowestPoll)) * s.p.Settings.Tick
	}
	return catalog.Await(wait)
}

func (s steps) latest(ctx context.Context, call *catalog.Call, args Arguments) (platform.Work, error) {
	report, signalled, err := Changed.Received(call)
	switch {
	case err != nil || report.Status != "":
		return report.Work, err
	case signalled || call.Woke.Timer:
		return s.read(ctx, call, args)
	default:
		return stepClaim.Get(call)
	}
}

func mirror(_ context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	work, err := stepRun.Get(call)
	if err != nil {
		return catalog.Fail(err)
	}
	family, uid := args.work()
	switch endings[work.Status] {
	case durabletype.Completed:
		return catalog.Result(Mirrored{Family: family, UID: uid, Work: work})
	case durabletype.Cancelled:
		return catalog.Refuse(catalog.CodeCancelled, "Contents reports %s", work.Status)
	default:
		code := cmp.Or(work.ErrorCode, work.Error.Code, CodeFailed)
		if code == catalog.CodeCancelled {
			code = CodeFailed // the status says how it ended, not the code
		}
		return catalog.Refuse(code, "%s", cmp.Or(work.ErrorMessage, work.Error.Message, "Contents reports failed"))
	}
}
