package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/datalayer/datalayer-durable/api/client"
	"github.com/datalayer/datalayer-durable/api/wire"
)

// The exit codes. Any other failure is 1, and a command line that doesn't parse is kong's 80.
const (
	exitInvalid       = 2
	exitNotFound      = 3
	exitConflict      = 4
	exitRefused       = 5
	exitUnavailable   = 6
	exitFailed        = 7
	exitCancelled     = 8
	exitTimeout       = 9
	exitUnhealthy     = 10
	exitStalled       = 11
	exitUpdateRefused = 12
	exitUnconfirmed   = 13
	exitInterrupted   = 130
)

// exit is an error with its exit code. Its text may quote a run's, so it is made safe for a terminal.
type exit struct {
	cause error
	code  int
}

func (e exit) Error() string { return printable(e.cause.Error()) }

func (e exit) ExitCode() int { return e.code }

func withExitCode(err error) error {
	if _, decided := errors.AsType[exit](err); decided || err == nil {
		return err
	}
	if ended, ok := errors.AsType[*client.RunError](err); ok {
		if ended.Run.Status == wire.Cancelled {
			return exit{err, exitCancelled}
		}
		return exit{err, exitFailed}
	}
	if stalled, ok := errors.AsType[*client.StallError](err); ok {
		// The whole message has been printed, on lines of its own.
		return exit{fmt.Errorf("the run %s is stalled: %s", stalled.Run.UID, stalled.Run.Stalled.Code), exitStalled}
	}
	// Before the context's errors, which a workflow's refusal can match.
	if update, ok := errors.AsType[*client.UpdateError](err); ok {
		codes := map[wire.Outcome]int{wire.Refused: exitUpdateRefused, wire.Stalled: exitStalled}
		return exit{err, cmp.Or(codes[update.Answer.Outcome], exitCode(err))}
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return exit{errors.New("--timeout has passed"), exitTimeout}
	case errors.Is(err, context.Canceled):
		return exit{errors.New("interrupted"), exitInterrupted}
	}
	return exit{err, exitCode(err)}
}

// exitCode is the code for a call that the server refused, or did not answer.
func exitCode(err error) int {
	for refusal, code := range map[error]int{
		wire.ErrInvalid: exitInvalid, wire.ErrTooLarge: exitInvalid, wire.ErrNotFound: exitNotFound, wire.ErrConflict: exitConflict,
		wire.ErrUnauthenticated: exitRefused, wire.ErrForbidden: exitRefused, wire.ErrUnavailable: exitUnavailable,
	} {
		if errors.Is(err, refusal) {
			return code
		}
	}
	return 1
}
