package api

import (
	"cmp"
	"context"

	"github.com/datalayer/datalayer-durable/api/internal/params"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/internal/seconds"
)

func (s *Server) journal(r *request) error {
	inspector, err := optional[Inspector](s.cfg.Backend, "show a run's journal")
	if err != nil {
		return err
	}
	text, err := r.param("before")
	if err != nil {
		return err
	}
	before, err := params.WholeNumber("before", cmp.Or(text, "0"), 0)
	if err != nil {
		return err
	}
	return reply(r, func(ctx context.Context) (wire.Journal, error) {
		page, err := inspector.Journal(ctx, r.uid(), before)
		page.Steps = orEmpty(page.Steps)
		return page, err
	})
}

func (s *Server) throughput(r *request) error {
	inspector, err := optional[Inspector](s.cfg.Backend, "measure throughput")
	if err != nil {
		return err
	}
	text, err := r.param("interval")
	if err != nil {
		return err
	}
	interval, err := seconds.Parse(cmp.Or(text, "60"))
	if err != nil {
		return wire.ErrInvalid.Withf("interval: %v", err)
	}
	return reply(r, func(ctx context.Context) (wire.Throughput, error) {
		throughput, err := inspector.Throughput(ctx, interval)
		throughput.Endings = orEmpty(throughput.Endings)
		return throughput, err
	})
}

func (s *Server) schedules(r *request) error {
	inspector, err := optional[Inspector](s.cfg.Backend, "list schedules")
	if err != nil {
		return err
	}
	return reply(r, func(ctx context.Context) (wire.Schedules, error) {
		schedules, err := inspector.Schedules(ctx)
		return wire.Schedules{Items: orEmpty(schedules)}, err
	})
}
