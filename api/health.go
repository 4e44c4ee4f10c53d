package api

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/datalayer/datalayer-durable/api/wire"
)

// readinessTimeout leaves readyz time to answer a probe that gives up after five seconds.
const readinessTimeout = 3 * time.Second

func (s *Server) healthz(c echo.Context) error {
	return answer(c, http.StatusOK, map[string]string{"status": "ok", "version": s.cfg.Version})
}

func (s *Server) version(c echo.Context) error {
	return answer(c, http.StatusOK, map[string]string{"version": s.cfg.Version})
}

func (s *Server) ping(c echo.Context) error {
	return answer(c, http.StatusOK, map[string]any{"success": true, "message": "pong"})
}

func (s *Server) readyz(c echo.Context) error {
	ctx, cancel := context.WithTimeout(c.Request().Context(), min(readinessTimeout, s.cfg.CallTimeout))
	defer cancel()
	health := s.cfg.Backend.Health(ctx)
	parts := wire.Parts{Frontend: wire.Part{Ready: true, Detail: "answering"}, Database: health.Database, Workers: health.Workers}
	if s.draining.Load() {
		parts.Frontend = wire.Part{Detail: "stopping"}
	}

	var down []string
	for name, part := range map[string]wire.Part{"frontend": parts.Frontend, "database": parts.Database, "workers": parts.Workers} {
		if !part.Ready {
			down = append(down, name+": "+part.Detail)
		}
	}
	if len(down) == 0 {
		return answer(c, http.StatusOK, wire.Readiness{Ready: true, Parts: parts})
	}
	slices.Sort(down)
	return answer(c, http.StatusServiceUnavailable, wire.Readiness{Parts: parts, Detail: strings.Join(down, "; ")})
}

func (s *Server) operations(r *request) error {
	return reply(r, func(ctx context.Context) (wire.Operations, error) {
		o, err := s.cfg.Backend.Operations(ctx)
		_, o.Restarts = supports[Restarter](s.cfg.Backend)
		o.Catalog, o.Queues, o.Executors = orEmpty(o.Catalog), orEmpty(o.Queues), orEmpty(o.Executors)
		o.WorkerVersions, o.RecentRuns = orEmpty(o.WorkerVersions), orEmpty(o.RecentRuns)
		if o.Stalled == nil {
			o.Stalled = map[string]int{}
		}
		return o, err
	})
}
