package temporal

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal/internal/visibility"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// The fields of a run's memo. Lists get the memo, so no search attribute has to be registered.
const (
	originField   = "datalayer.origin"
	snapshotField = "datalayer.standing"
)

const (
	// maxListedMessage keeps the memo small. Describe has a failure's whole message.
	maxListedMessage = 1000
	maxGenerations   = 10
)

// origin is written once, by the start.
type origin struct {
	StartedBy string            `json:"started_by"`
	Labels    map[string]string `json:"labels,omitempty"`
}

// snapshot is what a run records of itself before it sleeps. It is zero until a worker has seen the run.
type snapshot struct {
	Status    durabletype.Status      `json:"status,omitempty"`
	Reader    readerState             `json:"gate,omitzero"`
	WaitingOn []durabletype.Condition `json:"waiting_on,omitempty"`
	// Interrupted is the wait or the call that a cancel took the place of. No event says so.
	Interrupted operation          `json:"interrupted,omitzero"`
	Error       *durabletype.Error `json:"error,omitempty"`
	Version     string             `json:"version,omitempty"`
	Generations []wire.Generation  `json:"generations,omitempty"`
	CreatedAt   time.Time          `json:"created_at,omitzero"`
	UpdatedAt   time.Time          `json:"updated_at,omitzero"`
}

type operation struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
}

// The kinds of operation.
const (
	kindStep = "step"
	kindWait = "wait"
)

// moveTo notes which version now executes the run.
func (s *snapshot) moveTo(version string, now time.Time) {
	if s.Version != "" && s.Version != version {
		retired := wire.Generation{Number: 1, ApplicationVersion: s.Version, Reason: "adopted", RetiredAt: now}
		if count := len(s.Generations); count > 0 {
			retired.Number = s.Generations[count-1].Number + 1
		}
		s.Generations = append(s.Generations[max(0, len(s.Generations)+1-maxGenerations):], retired)
	}
	s.Version = version
}

func listed(failure *durabletype.Error) *durabletype.Error {
	return &durabletype.Error{Code: failure.Code, Message: fmt.Sprintf("%.*s", maxListedMessage, failure.Message), Step: failure.Step}
}

// memoField reads one field into value, and reports whether it was there.
func memoField(memo *commonpb.Memo, field string, value any) bool {
	payload, ok := memo.GetFields()[field]
	return ok && payloads.FromPayload(payload, value) == nil
}

// stoppedOutside is the error of a run that Temporal or its operator ended, not the walker.
func stoppedOutside(status durabletype.Status) *durabletype.Error {
	if status == durabletype.Cancelled {
		return &durabletype.Error{Code: catalog.CodeCancelled, Message: "the run was stopped in Temporal, with no clean-up"}
	}
	return &durabletype.Error{Code: catalog.CodeTimeout, Message: "the run timed out in Temporal, with no clean-up"}
}

// summarise is a run as a list shows it. It reports false for another application's workflow.
func summarise(info *workflowpb.WorkflowExecutionInfo) (wire.Run, bool) {
	var from origin
	if !memoField(info.GetMemo(), originField, &from) {
		return wire.Run{}, false
	}
	var now snapshot
	memoField(info.GetMemo(), snapshotField, &now)
	uid := info.GetExecution().GetWorkflowId()
	run := wire.Run{
		UID: uid, TaskUID: uid, Workflow: info.GetType().GetName(), Queue: info.GetTaskQueue(),
		StartedBy: from.StartedBy, Labels: from.Labels, CreatedAt: cmp.Or(now.CreatedAt, instant(info.GetStartTime().AsTime())),
	}
	now.describe(&run)
	if status, closed := visibility.Endings[info.GetStatus()]; closed {
		end(&run, status, info.GetCloseTime().AsTime())
	}
	if info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED {
		markTerminated(&run)
	}
	return run, true
}

func (s snapshot) describe(run *wire.Run) {
	run.Status, run.Error, run.Cancel = cmp.Or(s.Status, durabletype.Queued), s.Error, s.Reader.Cancel
	run.ApplicationVersion, run.Generations, run.UpdatedAt = s.Version, slices.Clone(s.Generations), cmp.Or(s.UpdatedAt, run.CreatedAt)
	for i := range run.Generations {
		run.Generations[i].Number-- // Histories count them from 1, and the API from 0.
	}
}

func end(run *wire.Run, status durabletype.Status, at time.Time) {
	run.Status, run.UpdatedAt, run.EndedAt, run.WaitingOn = status, instant(at), instant(at), nil
	if run.Error == nil && status != durabletype.Completed {
		run.Error = stoppedOutside(status)
	}
}

// instant is as precise as Temporal's lists are, so that a run has the same times everywhere.
func instant(t time.Time) time.Time { return t.UTC().Truncate(time.Microsecond) }
