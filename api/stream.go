package api

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/datalayer/datalayer-durable/api/internal/params"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/internal/fastjson"
)

// keepAlive is well below the minute after which proxies drop an idle connection.
const keepAlive = 15 * time.Second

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
	out := &eventWriter{request: r, failed: stop}
	defer out.keepAlive()()
	out.comment()
	for event, err := range watcher.Follow(ctx, r.uid(), r.path["name"], after) {
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			out.event("event: error", problem(s.refusalOf(err, r.Request()).Detail))
			return nil
		}
		out.event(fmt.Sprintf("id: %d", event.Offset), event.Value)
	}
	if ctx.Err() == nil {
		out.event("event: end", struct{}{})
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

// eventWriter writes whole events, from any goroutine, and calls failed once the caller takes no more.
type eventWriter struct {
	mu      sync.Mutex
	request *request
	failed  func()
}

func (w *eventWriter) comment() { w.write([]byte(":\n\n")) }

func (w *eventWriter) event(head string, data any) {
	line, err := fastjson.Line(data)
	if err != nil {
		w.failed()
		return
	}
	w.write(slices.Concat([]byte(head+"\ndata: "), line, []byte("\n")))
}

func (w *eventWriter) write(text []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.request.send(text) != nil {
		w.failed()
	}
}

// keepAlive writes comments until the function that it returns is called.
func (w *eventWriter) keepAlive() (stop func()) {
	done := make(chan struct{})
	go func() {
		for {
			select {
			case done <- struct{}{}:
				return
			case <-time.After(keepAlive):
				w.comment()
			}
		}
	}()
	return func() { <-done }
}
