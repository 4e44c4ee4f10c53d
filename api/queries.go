package api

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/seconds"
)

func (s *Server) describe(r *request) error {
	if err := s.awaitEnd(r); err != nil {
		return err
	}
	return replyRun(r, func(ctx context.Context) (wire.Run, error) { return s.cfg.Backend.Describe(ctx, r.uid()) })
}

// awaitEnd waits as long as ?wait= asks. Running out of time is no error: the run is then described as it is.
func (s *Server) awaitEnd(r *request) error {
	text, err := r.param("wait")
	if err != nil || text == "" {
		return err
	}
	wait, err := seconds.Parse(text)
	if err != nil {
		return wire.ErrInvalid.Withf("wait: %v", err)
	}
	if wait > MaxWait {
		return wire.ErrInvalid.Withf("wait is %v; the limit is %v", wait, MaxWait)
	}
	watcher, err := optional[Watcher](s.cfg.Backend, "wait for a run's ending")
	if err != nil {
		return err
	}
	ctx, stop := s.whileOpen(r)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if err := watcher.AwaitEnd(ctx, r.uid()); ctx.Err() == nil {
		return err
	}
	return nil
}

// whileOpen returns a context for a long request, which ends when the caller leaves or the server closes.
func (s *Server) whileOpen(r *request) (context.Context, func()) {
	ctx, cancel := context.WithCancel(r.Request().Context())
	detach := context.AfterFunc(s.open, cancel)
	return ctx, func() { detach(); cancel() }
}

func (s *Server) list(r *request) error {
	req, err := listRequest(r)
	if err != nil {
		return err
	}
	return reply(r, func(ctx context.Context) (wire.Page, error) {
		page, err := s.cfg.Backend.List(ctx, req)
		page.Items = orEmpty(page.Items)
		return page, err
	})
}

func listRequest(r *request) (req ListRequest, err error) {
	var limit string
	for name, into := range map[string]*string{
		"task_uid": &req.UID, "workflow": &req.Workflow, "queue": &req.Queue, "parent": &req.Parent,
		"uid_prefix": &req.UIDPrefix, "cursor": &req.Cursor, "limit": &limit,
	} {
		if *into, err = r.param(name); err != nil {
			return req, err
		}
	}
	req.Limit = durabletype.DefaultPage
	if limit != "" {
		if req.Limit, err = wholeNumber("limit", limit, 1); err != nil {
			return req, err
		}
		req.Limit = min(req.Limit, MaxPage)
	}
	req.Statuses, err = parseStatuses(strings.Join(r.query["status"], ","))
	return req, err
}

// parseStatuses reads a list of statuses, in which "open" and "ended" stand for three each.
func parseStatuses(list string) ([]wire.Status, error) {
	var statuses []wire.Status
	for _, word := range strings.FieldsFunc(fold(list), func(r rune) bool { return r == ',' || r == ' ' }) {
		named := slices.DeleteFunc(wire.Statuses(), func(status wire.Status) bool { return !names(word, status) })
		if len(named) == 0 {
			return nil, wire.ErrInvalid.Withf("status %q is not open, ended or one of %v", word, wire.Statuses())
		}
		statuses = append(statuses, named...)
	}
	slices.Sort(statuses)
	return slices.Compact(statuses), nil
}

func names(word string, status wire.Status) bool {
	switch word {
	case "open":
		return !status.Ended()
	case "ended":
		return status.Ended()
	case "canceled":
		return status == wire.Cancelled
	}
	return word == string(status)
}

func (s *Server) lookup(lookup Lookup) func(*request) error {
	return func(r *request) error {
		params := maps.Clone(r.path)
		for _, name := range lookup.Query {
			value, err := r.param(name)
			if err == nil {
				err = requireName(name, value)
			}
			if err != nil {
				return err
			}
			params[name] = value
		}
		return replyRun(r, func(ctx context.Context) (wire.Run, error) { return lookup.Find(ctx, params) })
	}
}

func (s *Server) state(r *request) error {
	watcher, err := optional[Watcher](s.cfg.Backend, "read a run's published state")
	if err != nil {
		return err
	}
	return reply(r, func(ctx context.Context) (wire.State, error) {
		value, err := watcher.State(ctx, r.uid(), r.path["name"])
		return wire.State{Name: r.path["name"], Value: value}, err
	})
}
