package api

import (
	"context"
	"maps"

	"github.com/datalayer/datalayer-durable/api/internal/params"
	"github.com/datalayer/datalayer-durable/api/wire"
)

func (s *Server) describe(r *request) error {
	values, err := r.param("values")
	brief := normalise(values) == "brief"
	if err == nil && values != "" && !brief {
		err = wire.ErrInvalid.Withf("values must be brief, or be left out, not %q", values)
	}
	if err == nil {
		err = s.awaitEnd(r)
	}
	if err != nil {
		return err
	}
	return replyRun(r, func(ctx context.Context) (wire.Run, error) {
		run, err := s.cfg.Backend.Describe(ctx, r.uid())
		if brief {
			run = run.Brief()
		}
		return run, err
	})
}

// awaitEnd waits as long as ?wait= asks. Running out of time is no error: the run is then described as it is.
func (s *Server) awaitEnd(r *request) error {
	wait, given, err := r.wait()
	if err != nil || !given || r.repeated {
		return err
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

func (s *Server) lookup(lookup Lookup) func(*request) error {
	return func(r *request) error {
		given := maps.Clone(r.path)
		for _, name := range lookup.Query {
			value, err := r.param(name)
			if err == nil {
				err = params.RequireName(name, value)
			}
			if err != nil {
				return err
			}
			given[name] = value
		}
		return replyRun(r, func(ctx context.Context) (wire.Run, error) { return lookup.Find(ctx, given) })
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
