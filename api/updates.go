package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/datalayer/datalayer-durable/api/internal/params"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
)

const (
	// defaultUpdateWait is below the minute after which proxies drop a silent request.
	defaultUpdateWait = 25 * time.Second
	// leastUpdateWait leaves a caller that polls the time to read an answer that is there.
	leastUpdateWait = 250 * time.Millisecond
)

// Updater lets callers call a run and get its answer. A Backend that doesn't implement it answers 501 there.
type Updater interface {
	// Update stores a request, unless one with its key is stored, calls stored, and waits for the reply until ctx ends.
	// Its errors are those of [durable.Update.Call].
	Update(ctx context.Context, req SignalRequest, stored func()) (json.RawMessage, error)
}

func (s *Server) update(r *request) error {
	updater, ok := supports[Updater](s.cfg.Backend)
	if !ok {
		return wire.ErrUnsupported.Withf("this server's workflows take no updates; send a signal instead")
	}
	wait, given, err := r.wait()
	if err != nil {
		return err
	} else if !given {
		wait = defaultUpdateWait
	}
	b := r.body()
	// The answer has the key as a field, so a caller may well send it back as one. To ignore that would deliver twice.
	key := b.text("idempotency_key", params.CheckName)
	req, err := s.signalRequest(r, b)
	if err != nil {
		return err
	}
	if key != "" && req.IdempotencyKey != "" && key != req.IdempotencyKey {
		return wire.ErrInvalid.Withf("idempotency_key differs from the header %s", idempotencyHeader)
	}
	key = cmp.Or(req.IdempotencyKey, key, rand.Text())
	req.IdempotencyKey = key // A use of req after the call would keep its payload in memory for the whole wait.

	// The call timeout bounds the storing, and the caller's wait what follows.
	ctx, stop := s.whileOpen(r)
	defer stop()
	timer, stored := time.AfterFunc(r.timeout, stop), false
	defer timer.Stop()
	reply, err := updater.Update(ctx, req, func() {
		stored = true
		r.received.Release()
		timer.Reset(max(wait, leastUpdateWait))
	})
	if err != nil && !stored {
		return err
	}

	status, result := http.StatusOK, wire.Answer{IdempotencyKey: key}
	result.Error, _ = errors.AsType[*durable.Error](err)
	switch {
	case err == nil:
		result.Outcome, result.Reply = wire.Replied, orJSON(reply, "null")
	case errors.Is(err, durable.ErrRefused): // First, since a workflow can refuse with any code.
		result.Outcome = wire.Refused
	case errors.Is(err, durable.ErrStalled):
		status, result.Outcome = http.StatusAccepted, wire.Stalled
	case errors.Is(err, durable.ErrEnded), errors.Is(err, durable.ErrNotFound):
		result.Outcome = wire.Unanswered
	case ctx.Err() != nil, errors.Is(err, durable.ErrUnavailable):
		status, result.Outcome, result.Error = http.StatusAccepted, wire.Pending, nil
	default:
		return err
	}
	return r.answer(status, result)
}
