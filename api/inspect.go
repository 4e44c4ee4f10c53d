package api

import (
	"cmp"
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/seconds"
)

// Inspector answers an operator's further questions. Without it, their routes answer 501.
type Inspector interface {
	// Journal returns the page of a run's records before a position, or the latest page if that is zero.
	Journal(ctx context.Context, uid string, before int) (wire.Journal, error)
	// Throughput counts the runs that ended in each of the latest intervals.
	Throughput(ctx context.Context, interval time.Duration) (wire.Throughput, error)
	// Schedules lists the schedules by name.
	Schedules(ctx context.Context) ([]wire.Schedule, error)
}

func (s *Server) journal(r *request) error {
	inspector, err := optional[Inspector](s.cfg.Backend, "show a run's journal")
	if err != nil {
		return err
	}
	text, err := r.param("before")
	if err != nil {
		return err
	}
	before, err := wholeNumber("before", cmp.Or(text, "0"), 0)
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

var _ Inspector = (*Library)(nil)

// Journal implements Inspector.
func (l *Library) Journal(ctx context.Context, uid string, before int) (wire.Journal, error) {
	page, err := l.client.Timeline(ctx, uid, before)
	return wire.Journal{Steps: mapped(page.Steps, wireStep), Earlier: page.Earlier}, err
}

// Throughput implements Inspector.
func (l *Library) Throughput(ctx context.Context, interval time.Duration) (wire.Throughput, error) {
	t, err := l.client.Throughput(ctx, interval)
	return wire.Throughput{
		Since: t.Since.UTC(), IntervalSeconds: int(interval.Seconds()), Intervals: durabletype.ThroughputIntervals, PartialUntil: t.PartialUntil.UTC(),
		Endings: mapped(t.Endings, func(e durabletype.Endings) wire.Endings {
			return wire.Endings{Queue: e.Queue, Status: wire.Status(e.Status), Start: e.Start.UTC(), Runs: e.Runs}
		}),
	}, err
}

// Schedules implements Inspector.
func (l *Library) Schedules(ctx context.Context) ([]wire.Schedule, error) {
	schedules, err := l.client.Schedules(ctx)
	return mapped(schedules, func(s durable.ScheduleInfo) wire.Schedule {
		return wire.Schedule{
			Name: s.Name, Workflow: s.Workflow, Queue: s.Queue, Cron: s.Cron, TimeZone: cmp.Or(s.TimeZone, "UTC"), Next: s.Next.UTC(), LastUID: s.LastUID,
		}
	}), err
}
