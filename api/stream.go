package api

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/labstack/echo/v4"

	"github.com/datalayer/datalayer-durable/api/internal/params"
	"github.com/datalayer/datalayer-durable/api/internal/transfer"
	"github.com/datalayer/datalayer-durable/api/wire"
)

// stream sends a run's stream as Server-Sent Events, then an "end" event once the run has ended.
// A response that stops without one was cut short, and is resumed with Last-Event-ID.
func (s *Server) stream(r *request) error {
	watcher, err := optional[Watcher](s.cfg.Backend, "follow a run's stream")
	if err != nil {
		return err
	}
	after, err := resumeOffset(r)
	if err != nil {
		return err
	}
	if err := cmp.Or(requireStreams(watcher, r), s.requireRun(r)); err != nil {
		return err
	}
	r.Response().Header().Set(echo.HeaderContentType, "text/event-stream")
	r.Response().Header().Set("X-Accel-Buffering", "no") // Or nginx holds events back.

	ctx, stop := s.whileOpen(r)
	defer stop()
	out := &transfer.Events{Send: r.send, Failed: stop}
	defer out.KeepAlive()()
	out.Comment()
	for event, err := range watcher.Follow(ctx, r.uid(), r.path["name"], after) {
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			out.Event("event: error", problem(s.refusalOf(err, r.Request()).Detail))
			return nil
		}
		out.Event(fmt.Sprintf("id: %d", event.Offset), event.Value)
	}
	if ctx.Err() == nil {
		out.Event("event: end", struct{}{})
	}
	return nil
}

// resumeOffset prefers the header: a browser that reconnects sends it along with the URL's first offset.
func resumeOffset(r *request) (int, error) {
	if id := r.header("Last-Event-ID"); id != "" {
		return params.WholeNumber("Last-Event-ID", id, 0)
	}
	after, err := r.param("after")
	if err != nil {
		return 0, err
	}
	return params.WholeNumber("after", cmp.Or(after, "0"), 0)
}

// requireStreams fails, while a status can still say so, if the backend watches runs but has no streams.
func requireStreams(watcher Watcher, r *request) error {
	over, cancel := r.call()
	cancel()
	for _, err := range watcher.Follow(over, r.uid(), r.path["name"], 0) {
		if errors.Is(err, wire.ErrUnsupported) {
			return err
		}
		break
	}
	return nil
}

// requireRun fails while a status can still say so.
func (s *Server) requireRun(r *request) error {
	ctx, cancel := r.call()
	defer cancel()
	page, err := s.cfg.Backend.List(ctx, ListRequest{UID: r.uid(), Limit: 1})
	if err == nil && len(page.Items) == 0 {
		return wire.ErrNotFound
	}
	return err
}
