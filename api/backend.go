package api

import (
	"context"
	"encoding/json"
	"time"

	"github.com/datalayer/datalayer-durable/api/wire"
)

// Backend is an engine as the API sees it. Requests arrive trimmed and within
// the API's limits, under a context that ends with the call timeout. A uid keeps the space
// around it only if List, which is asked first, shows a run that is stored so.
//
// An error that wraps a *wire.Refusal or a *durable.Error is answered with the
// matching status, an expired context with 503, and anything else with 500.
type Backend interface {
	// Start starts a run, or returns the one that already has the uid.
	Start(ctx context.Context, req StartRequest) (wire.Run, error)
	// Describe returns a run with its steps, signals and what it waits on.
	Describe(ctx context.Context, uid string) (wire.Run, error)
	// Signal stores a signal. It returns wire.ErrConflict if the run can no longer take it.
	Signal(ctx context.Context, req SignalRequest) error
	// Cancel stores a cancel. It returns wire.ErrConflict if the run has ended.
	// The API sets the answer's OK.
	Cancel(ctx context.Context, req CancelRequest) (wire.Ack, error)
	// List returns open runs, oldest first, and then ended ones.
	List(ctx context.Context, req ListRequest) (wire.Page, error)
	// Operations describes the deployment.
	Operations(ctx context.Context) (wire.Operations, error)
	// Health really asks the engine's store, and returns once ctx ends at the latest.
	Health(ctx context.Context) Health
}

// The labels that the API attaches to a request, when it has them.
const (
	// LabelTraceparent is the request's W3C traceparent header.
	LabelTraceparent = "traceparent"
	// LabelAccount is the account that the work is done for.
	LabelAccount = "usage_account_uid"
)

// Origin says where a request came from.
type Origin struct {
	// Caller is the name that the Authorizer gave.
	Caller string
	// Labels is never nil in a request from the API, and a Backend may add to it.
	Labels map[string]string
}

// StartRequest asks for a run.
type StartRequest struct {
	Origin
	// Workflow and Queue are in the caller's letter case.
	Workflow string
	// Queue is empty for the workflow's own queue.
	Queue string
	UID   string
	// Arguments is valid JSON, and {} when the caller sent none.
	Arguments json.RawMessage
	// Again asks for a new run if the one that has the uid has ended. Only a [Restarter] is given it.
	Again bool
}

// SignalRequest sends a signal or an update to a run.
type SignalRequest struct {
	Origin
	UID  string
	Name string
	// Payload is valid JSON, and null when the caller sent none.
	Payload json.RawMessage
	// IdempotencyKey, when set, makes a repeat of this request do nothing.
	IdempotencyKey string
	// Before, when set, is the time from which the signal is refused. The API leaves it to a wrapping Backend.
	Before time.Time
	// Workflow, when set, is that of the run, which a wrapping Backend has already looked up.
	Workflow string
	// OrStart, when set, is the run to start unless the uid has an open one. Only a [Restarter] is given it.
	OrStart *wire.OrStart
}

// CancelRequest cancels or terminates a run.
type CancelRequest struct {
	Origin
	UID    string
	Reason string
}

// ListRequest selects runs. An empty field selects all.
type ListRequest = wire.Filter

// Health is a Backend's share of readiness.
type Health struct {
	Database wire.Part
	Workers  wire.Part
}
