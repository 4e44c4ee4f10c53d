package client

import (
	"encoding/json"
	"fmt"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// ErrStalled matches a [*StallError]. It is the same as the library's.
var ErrStalled = durabletype.ErrStalled

// StallError is a run that is open, but can't go on until it is repaired. It is both [ErrStalled] and
// its cause, a *wire.Error.
type StallError struct{ Run wire.Run }

func (e *StallError) Error() string {
	return fmt.Sprintf("the run %s is stalled: %s: %s", e.Run.UID, e.Run.Stalled.Code, e.Run.Stalled.Message)
}

// Unwrap has the cause first, so that errors.As finds it.
func (e *StallError) Unwrap() []error { return []error{e.Run.Stalled.Cause(), ErrStalled} }

// RunError is the ending of a run that failed or was cancelled.
type RunError struct{ Run wire.Run }

func (e *RunError) Error() string {
	text := fmt.Sprintf("the run %s ended %s", e.Run.UID, e.Run.Status)
	if cause := e.Run.Error; cause != nil {
		text += fmt.Sprintf(": %s: %s", cause.Code, cause.Message)
	}
	return text
}

// Result decodes the result of a completed run. For one that ended otherwise it returns a [*RunError],
// and for a stalled one a [*StallError].
func Result[T any](run wire.Run) (result T, err error) {
	switch {
	case run.Stalled != nil:
		return result, &StallError{run}
	case !run.Status.Ended():
		return result, wire.ErrConflict.Withf("the run %s is still %s", run.UID, run.Status)
	case run.Status != wire.Completed:
		return result, &RunError{run}
	}
	err = json.Unmarshal(run.Result, &result)
	return result, err
}
