package temporal

import (
	"fmt"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal/internal/compressed"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Temporal refuses a payload over 2 MiB, and a run carries all that it knows in one. These limits share that out.
const (
	// MaxArguments bounds a run's arguments, in bytes once compressed.
	MaxArguments = 1 << 20
	// MaxCarried bounds a run's arguments and all its steps' values together, in bytes once compressed.
	MaxCarried = 1280 << 10
	// MaxUnread bounds the signals that a run has accepted and not yet acted on, in bytes.
	MaxUnread = 256 << 10

	// smallReply always fits, so that a run at its limit can still clean up.
	smallReply = 4 << 10
)

var payloads = compressed.JSON

// checkSize says so if value would be stored in more than limit bytes.
func checkSize(value any, limit int) error {
	payload, err := payloads.ToPayload(value)
	if err == nil && len(payload.Data) > limit {
		return fmt.Errorf("%d bytes once compressed, and the limit on Temporal is %d", len(payload.Data), limit)
	}
	return err
}

// checkCarried refuses a reply that would leave the run with more than it can pass to its next step.
func checkCarried(in stepcall.Invocation, reply stepcall.Reply) *durabletype.Error {
	if checkSize(reply, smallReply) == nil {
		return nil
	}
	in.State, in.Woke = nil, catalog.Wake{}
	if reply.IsResult {
		in.Outcome.Result = reply.Value
	}
	if err := checkSize([]any{in, reply}, MaxCarried); err != nil {
		failure := catalog.Failure(catalog.CodeInvalid, "cannot store the step's value: with the run's arguments and earlier values it is %v", err)
		failure.Step = in.Step
		return failure
	}
	return nil
}
