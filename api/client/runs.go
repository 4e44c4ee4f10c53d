package client

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/datalayer/datalayer-durable/api/wire"
)

const (
	// longPoll is below the minute after which proxies drop a silent request.
	longPoll = 25 * time.Second
	// pollPause is the least time between two requests of one wait.
	pollPause = 500 * time.Millisecond
)

func get(path ...string) request { return request{method: http.MethodGet, path: path} }

func post(body any, path ...string) request {
	return request{method: http.MethodPost, path: path, body: body}
}

// Start starts a workflow on its own queue, or returns the run that has the uid, so it is safe to repeat.
// arguments is encoded as JSON.
func (c *Client) Start(ctx context.Context, workflow, uid string, arguments any) (wire.Run, error) {
	return c.StartOn(ctx, "", workflow, uid, arguments)
}

// StartOn is [Client.Start] on another queue.
func (c *Client) StartOn(ctx context.Context, queue, workflow, uid string, arguments any) (wire.Run, error) {
	raw, err := encode(arguments)
	if err != nil {
		return wire.Run{}, err
	}
	return call[wire.Run](ctx, c, post(wire.Start{Workflow: workflow, TaskUID: uid, Queue: queue, Arguments: raw, Again: c.again, Labels: c.labels}, "workflows"))
}

// Labelled returns a client whose Start and StartOn give their runs some labels. The two clients share their connections.
func (c *Client) Labelled(labels map[string]string) *Client {
	labelling := *c
	labelling.labels = maps.Clone(labels)
	return &labelling
}

// Describe reads a run in full.
func (c *Client) Describe(ctx context.Context, uid string) (wire.Run, error) {
	return call[wire.Run](ctx, c, get("workflows", uid))
}

// Wait returns a run once it has ended, in whatever way. If it stalls, Wait returns it with a
// [*StallError]. It outlasts outages, until ctx ends.
func (c *Client) Wait(ctx context.Context, uid string) (wire.Run, error) {
	r := get("workflows", uid)
	r.query, r.wait = url.Values{"wait": {longPoll.String()}}, longPoll
	for {
		pause := time.After(pollPause)
		run, err := call[wire.Run](ctx, c, r)
		switch {
		case errors.Is(err, wire.ErrUnsupported) && r.wait > 0:
			r.query, r.wait = nil, 0
		case errors.Is(err, wire.ErrUnavailable):
		case err != nil || run.Status.Ended():
			return run, err
		case run.Stalled != nil:
			return run, &StallError{run}
		}
		select {
		case <-pause:
		case <-ctx.Done():
			return run, ctx.Err()
		}
	}
}

// Filter selects runs. A zero field selects all.
type Filter = wire.Filter

// List reads a page of runs: open ones first, oldest first, then ended ones, latest first.
func (c *Client) List(ctx context.Context, filter Filter) (wire.Page, error) {
	r := get("workflows")
	r.query = filter.Query()
	return call[wire.Page](ctx, c, r)
}

// Count counts the runs that a filter selects, in groups unless by is empty.
func (c *Client) Count(ctx context.Context, filter Filter, by wire.Grouping) (wire.Counts, error) {
	r := get("counts")
	r.query = filter.Query()
	r.query.Set("group_by", string(by))
	return call[wire.Counts](ctx, c, r)
}

// All yields the runs of every page. An error is the last thing that it yields.
func (c *Client) All(ctx context.Context, filter Filter) iter.Seq2[wire.Run, error] {
	return func(yield func(wire.Run, error) bool) {
		for next := filter; ; {
			page, err := c.List(ctx, next)
			if err != nil {
				yield(wire.Run{}, err)
				return
			}
			for _, run := range page.Items {
				if !yield(run, nil) {
					return
				}
			}
			if next.Cursor = page.NextCursor; next.Cursor == "" {
				return
			}
		}
	}
}

// Signal sends a signal, whose payload is encoded as JSON. A repeat with the same key, if it isn't
// empty, delivers nothing more. A run that can no longer take it gives wire.ErrConflict.
func (c *Client) Signal(ctx context.Context, uid, name string, payload any, key string) error {
	r, err := c.send(uid, "signal", name, payload, key)
	if err == nil {
		_, err = call[wire.Ack](ctx, c, r)
	}
	return err
}

// send returns the request for a signal or an update.
func (c *Client) send(uid, route, name string, payload any, key string) (_ request, err error) {
	body := wire.Send{Name: name}
	if body.Payload, err = encode(payload); err == nil && c.orStart != nil {
		body.OrStart = &wire.OrStart{Workflow: c.orStart.workflow, Queue: c.orStart.queue}
		body.OrStart.Arguments, err = encode(c.orStart.arguments)
	}
	r := post(body, "workflows", uid, route)
	if key != "" {
		r.header = http.Header{"Idempotency-Key": {key}}
	}
	return r, err
}

// Cancel cancels a run. One that has ended gives wire.ErrConflict.
func (c *Client) Cancel(ctx context.Context, uid, reason string) (wire.Ack, error) {
	return call[wire.Ack](ctx, c, post(wire.Cancel{Reason: reason}, "workflows", uid, "cancel"))
}

// Terminate ends an open run at once as cancelled, with no clean-up. One that has ended gives wire.ErrConflict.
func (c *Client) Terminate(ctx context.Context, uid, reason string) error {
	_, err := call[wire.Ack](ctx, c, post(wire.Cancel{Reason: reason}, "workflows", uid, "terminate"))
	return err
}

// Delete deletes an ended run with all that it stored. An open one gives wire.ErrConflict.
func (c *Client) Delete(ctx context.Context, uid string) error {
	_, err := call[wire.Ack](ctx, c, request{method: http.MethodDelete, path: []string{"workflows", uid}})
	return err
}

// Because returns a client that gives a reason when it pauses, resumes, retries, accepts or forks a run.
// The two share their connections.
func (c *Client) Because(reason string) *Client {
	explained := *c
	explained.reason = reason
	return &explained
}

// Pause stops a run before its next step.
func (c *Client) Pause(ctx context.Context, uid string) error {
	return c.repair(ctx, uid, "pause", nil)
}

// Resume undoes Pause.
func (c *Client) Resume(ctx context.Context, uid string) error {
	return c.repair(ctx, uid, "resume", nil)
}

// Retry has a failed or stalled run go on from where it stopped.
func (c *Client) Retry(ctx context.Context, uid string) error {
	return c.repair(ctx, uid, "retry", nil)
}

// Redo is [Client.Retry] that names the failed operations to do again, as its refusal lists them. With no names, it does none again.
func (c *Client) Redo(ctx context.Context, uid string, names ...string) error {
	return c.repair(ctx, uid, "retry", append([]string{}, names...))
}

// Accept has a run go on despite the doubt that stalled it. It gives wire.ErrConflict unless the stall is acceptable.
func (c *Client) Accept(ctx context.Context, uid string) error {
	return c.repair(ctx, uid, "accept", nil)
}

func (c *Client) repair(ctx context.Context, uid, command string, redo []string) error {
	_, err := call[wire.Ack](ctx, c, post(wire.Repair{Reason: c.reason, Redo: redo}, "workflows", uid, command))
	return err
}

// Fork starts the run newUID with the history of another, up to a step. An empty step keeps none.
func (c *Client) Fork(ctx context.Context, uid, step, newUID string) (wire.Run, error) {
	return call[wire.Run](ctx, c, post(wire.Fork{TaskUID: newUID, Step: step, Reason: c.reason}, "workflows", uid, "fork"))
}

// State decodes into value what a run last published under a name.
func (c *Client) State(ctx context.Context, uid, name string, value any) error {
	state, err := call[wire.State](ctx, c, get("workflows", uid, "state", name))
	if err != nil {
		return err
	}
	return json.Unmarshal(state.Value, value)
}

// ExecutionRun reads the run of an orchestration execution's current attempt.
func (c *Client) ExecutionRun(ctx context.Context, executionID, accountUID string) (wire.Run, error) {
	r := get("executions", executionID, "run")
	r.query = url.Values{"account_uid": {accountUID}}
	return call[wire.Run](ctx, c, r)
}

// Operations describes the deployment.
func (c *Client) Operations(ctx context.Context) (wire.Operations, error) {
	return call[wire.Operations](ctx, c, get("operations"))
}
