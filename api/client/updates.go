package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// ErrRefused matches the [*UpdateError] of an update that the workflow refused. It is the same as the library's.
var ErrRefused = durabletype.ErrRefused

// UpdateError is an update that was stored, and got no reply. It is its cause, a *wire.Error, and also
// [ErrRefused], [ErrStalled] or, if the run ended without answering, wire.ErrConflict.
type UpdateError struct{ Answer wire.Answer }

func (e *UpdateError) Error() string {
	text := "the update is " + string(e.Answer.Outcome)
	if cause := e.Answer.Error; cause != nil {
		text += fmt.Sprintf(": %s: %s", cause.Code, cause.Message)
	}
	return text
}

// Unwrap has the cause first, so that errors.As finds it.
func (e *UpdateError) Unwrap() (errs []error) {
	if e.Answer.Error != nil {
		errs = append(errs, e.Answer.Error)
	}
	kinds := map[wire.Outcome]error{wire.Refused: ErrRefused, wire.Stalled: ErrStalled, wire.Unanswered: wire.ErrConflict}
	if kind, ok := kinds[e.Answer.Outcome]; ok {
		errs = append(errs, kind)
	}
	return errs
}

// Update calls a run with a request, which is encoded as JSON, and waits for its answer. Unless that is a reply, the
// error is an [*UpdateError]. Once the request is stored, Update outlasts outages until ctx ends.
//
// A repeat with the same key delivers nothing more, and gets the same answer. An empty key is made up, and the
// Answer has it whatever the error.
func (c *Client) Update(ctx context.Context, uid, name string, request any, key string) (wire.Answer, error) {
	latest := wire.Answer{IdempotencyKey: cmp.Or(strings.TrimSpace(key), rand.Text())}
	r, err := c.send(uid, "update", name, request, latest.IdempotencyKey)
	if err != nil {
		return latest, err
	}
	// The first request hardly waits, so that it is soon known to be stored.
	for ; ; r.wait = longPoll {
		pause := time.After(pollPause)
		r.query = url.Values{"wait": {r.wait.String()}}
		answer, err := call[wire.Answer](ctx, c, r)
		switch {
		case errors.Is(err, wire.ErrUnavailable) && latest.Outcome == wire.Pending:
		case err != nil:
			return latest, err
		case answer.Outcome == wire.Replied:
			return answer, nil
		case answer.Outcome != wire.Pending:
			return answer, &UpdateError{answer}
		case r.wait == 0:
			latest = answer
			continue
		}
		select {
		case <-pause:
		case <-ctx.Done():
			return latest, ctx.Err()
		}
	}
}

// Reply decodes the reply to an update. For any other outcome it returns an [*UpdateError].
func Reply[T any](answer wire.Answer) (reply T, err error) {
	if answer.Outcome != wire.Replied {
		return reply, &UpdateError{answer}
	}
	err = json.Unmarshal(answer.Reply, &reply)
	return reply, err
}
