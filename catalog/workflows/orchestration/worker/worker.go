// Package worker is what the A2A and ACP adapters share: the questions put to
// a worker, and the things it can be seen to do. An adapter reports what it
// observes and decides nothing about an execution's state.
package worker

import (
	"context"
	"encoding/json"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
)

// MaxMessageBytes bounds one message from a worker, and all that it produces in one attempt.
const MaxMessageBytes = 8 << 20

// Adapter speaks one protocol to one worker.
//
// An error that the worker caused is an *execution.Error. From Dispatch and
// Reattach it means that the ending was not seen, not that the work failed.
// Ending their context drops the connection and leaves the worker alone.
type Adapter interface {
	// Meet asks the worker what it can do. Call it once, before anything else.
	Meet(ctx context.Context) (Capabilities, error)
	// Dispatch sends the objective, once, and follows the work to its ending.
	Dispatch(ctx context.Context, delegation Delegation, observer Observer) (Ending, error)
	// Reattach follows work that was dispatched earlier. It sends no objective.
	Reattach(ctx context.Context, handle Handle, observer Observer) (Ending, error)
	// Steer, Pause and Cancel may be called while Dispatch or Reattach runs.
	Steer(ctx context.Context, handle Handle, instructions string) error
	Pause(ctx context.Context, handle Handle) error
	Cancel(ctx context.Context, handle Handle) error
}

// Handle is how a worker knows a piece of work: an A2A task, or an ACP session.
type Handle struct{ TaskID, SessionID string }

// Observer is told what a worker does. Its methods may be called concurrently,
// and an error from one ends the adapter's call with that error.
type Observer interface {
	// Received says that the worker has the work under this handle.
	Received(ctx context.Context, handle Handle) error
	// Working says that the worker began, or went on after waiting.
	Working(ctx context.Context) error
	// Waiting says that the worker needs something that nobody here can give.
	Waiting(ctx context.Context, message string) error
	// Said passes on a fragment of text. Neighbours with equal data may be joined.
	Said(ctx context.Context, text string, data execution.Data) error
	// Progressed passes on any other report.
	Progressed(ctx context.Context, message string, data execution.Data) error
	// Troubled passes on a fault that does not end the work.
	Troubled(ctx context.Context, fault *execution.Error) error
	// Produced passes on a finished output.
	Produced(ctx context.Context, output Output) error
	// Permission blocks until the request is decided. It returns the chosen option, or "" for none.
	Permission(ctx context.Context, request PermissionRequest) (optionID string, err error)
}

// Ending is how a worker said that its work ended.
type Ending struct {
	// Move is Complete, Fail, Cancel or Pause.
	Move    execution.Move
	Message string
	Error   *execution.Error
	Usage   *execution.Usage
	// CheckpointID is where a paused worker can be resumed from.
	CheckpointID string
}

// Failure returns the ending of work that failed.
func Failure(cause *execution.Error) Ending {
	return Ending{Move: execution.Fail, Message: cause.Message, Error: cause}
}

// PermissionRequest is a worker asking whether it may call a tool.
type PermissionRequest struct {
	ToolCall struct {
		ID       string          `json:"toolCallId"`
		Title    string          `json:"title"`
		RawInput json.RawMessage `json:"rawInput"`
	} `json:"toolCall"`
	Options []struct {
		ID   string `json:"optionId"`
		Kind string `json:"kind"`
	} `json:"options"`
	// Raw is the whole request, as it arrived.
	Raw json.RawMessage `json:"-"`
}

// Option returns the option that says the decision for this call only, else
// the one that says it for good, else "".
func (r PermissionRequest) Option(approved bool) string {
	verb := "reject"
	if approved {
		verb = "allow"
	}
	for _, kind := range []string{verb + "_once", verb + "_always"} {
		for _, option := range r.Options {
			if option.Kind == kind {
				return option.ID
			}
		}
	}
	return ""
}
