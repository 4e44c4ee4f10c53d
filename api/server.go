// Package api serves runs over HTTP, for any [Backend].
//
// To serve your own workflows, mount it over the client that runs them:
//
//	server, err := api.New(api.Config{Backend: api.NewLibrary(client, workflows), Authorizer: keys})
//	mux.Handle(wire.Prefix+"/", server)
package api

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"

	"github.com/datalayer/datalayer-durable/api/internal/openapi"
	"github.com/datalayer/datalayer-durable/api/internal/towire"
	"github.com/datalayer/datalayer-durable/api/internal/transfer"
	"github.com/datalayer/datalayer-durable/api/wire"
)

//go:embed openapi.yaml
var openAPISource []byte

// Config configures a Server.
type Config struct {
	// Backend and Authorizer are required.
	Backend    Backend
	Authorizer Authorizer
	// CallTimeout bounds each call to the Backend. The default is 30 seconds.
	CallTimeout time.Duration
	// Version is what /version and /healthz report.
	Version string
	// Logger defaults to slog.Default().
	Logger *slog.Logger
	// Lookups are further routes that answer with a run.
	Lookups []Lookup
}

// Lookup is a GET route, under the read scope, that finds a run by something other than its uid.
type Lookup struct {
	// Path follows wire.Prefix and has its parameters in braces: "/v1/orders/{id}/run".
	Path string
	// Query names the query parameters that it requires.
	Query   []string
	Summary string
	// Find is given the path and query parameters by name.
	Find func(ctx context.Context, params map[string]string) (wire.Run, error)
}

// Server is an http.Handler for the paths under wire.Prefix.
type Server struct {
	cfg      Config
	router   *echo.Echo
	draining atomic.Bool
	// bodies and answers bound the large ones in flight.
	bodies, answers *transfer.Room
	// open ends when the requests that wait or stream must return.
	open  context.Context
	close context.CancelFunc
}

// New returns a Server.
func New(cfg Config) (*Server, error) {
	if cfg.Backend == nil || cfg.Authorizer == nil {
		return nil, errors.New("api: Config needs a Backend and an Authorizer")
	}
	cfg.CallTimeout = cmp.Or(cfg.CallTimeout, 30*time.Second)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	document, err := openapi.Document(openAPISource, towire.Each(cfg.Lookups, func(l Lookup) openapi.Lookup { return openapi.Lookup{Path: l.Path, Summary: l.Summary, Query: l.Query} }))
	if err != nil {
		return nil, err
	}

	s := &Server{cfg: cfg, router: echo.New(), bodies: transfer.NewRoom(roomForBodies), answers: transfer.NewRoom(roomForAnswers)}
	s.open, s.close = context.WithCancel(context.Background())
	s.router.HTTPErrorHandler = s.answerError
	s.router.Pre(tidyPath)
	s.router.Use(middleware.RecoverWithConfig(middleware.RecoverConfig{DisableStackAll: true, LogErrorFunc: withStack}))

	s.public("/healthz", s.healthz)
	s.public("/readyz", s.readyz)
	s.public("/version", s.version)
	s.public("/v1/ping", s.ping)
	s.public("/openapi.json", func(c echo.Context) error { return c.JSONBlob(http.StatusOK, document) })

	s.guarded(http.MethodGet, "/v1/session", ScopeRead, s.session)
	s.guarded(http.MethodGet, "/v1/operations", ScopeRead, s.operations)
	s.guarded(http.MethodGet, "/v1/throughput", ScopeRead, s.throughput)
	s.guarded(http.MethodGet, "/v1/schedules", ScopeRead, s.schedules)
	s.guarded(http.MethodPost, "/v1/schedules", ScopeRepair, s.createSchedule)
	s.guarded(http.MethodDelete, "/v1/schedules/{name}", ScopeRepair, s.deleteSchedule)
	s.guarded(http.MethodPost, "/v1/schedules/{name}/pause", ScopeRepair, s.scheduleCommand(pauseOrResume(Scheduler.PauseSchedule)))
	s.guarded(http.MethodPost, "/v1/schedules/{name}/resume", ScopeRepair, s.scheduleCommand(pauseOrResume(Scheduler.ResumeSchedule)))
	s.guarded(http.MethodPost, "/v1/schedules/{name}/trigger", ScopeRepair, s.scheduleCommand(triggerSchedule))
	s.guarded(http.MethodPost, "/v1/schedules/{name}/backfill", ScopeRepair, s.scheduleCommand(backfillSchedule))
	s.guarded(http.MethodPost, "/v1/bulk", ScopeRepair, bulkRoute(s, s.startBulk))
	s.guarded(http.MethodGet, "/v1/bulk", ScopeRead, bulkRoute(s, listBulks))
	s.guarded(http.MethodGet, "/v1/bulk/{id}", ScopeRead, bulkRoute(s, getBulk))
	s.guarded(http.MethodPost, "/v1/bulk/{id}/stop", ScopeRepair, bulkRoute(s, stopBulk))
	s.guarded(http.MethodPost, "/v1/workflows", ScopeStart, s.start)
	s.guarded(http.MethodGet, "/v1/workflows", ScopeRead, s.list)
	s.guarded(http.MethodGet, "/v1/counts", ScopeRead, s.counts)
	s.guarded(http.MethodGet, "/v1/workflows/{uid}", ScopeRead, s.describe)
	s.guarded(http.MethodDelete, "/v1/workflows/{uid}", ScopeRepair, s.delete)
	s.guarded(http.MethodPost, "/v1/workflows/{uid}/signal", ScopeSignal, s.signal)
	s.guarded(http.MethodPost, "/v1/workflows/{uid}/update", ScopeSignal, s.update)
	s.guarded(http.MethodPost, "/v1/workflows/{uid}/cancel", ScopeCancel, s.cancel)
	s.guarded(http.MethodPost, "/v1/workflows/{uid}/pause", ScopeRepair, s.repair(Repairer.Pause))
	s.guarded(http.MethodPost, "/v1/workflows/{uid}/resume", ScopeRepair, s.repair(Repairer.Resume))
	s.guarded(http.MethodPost, "/v1/workflows/{uid}/retry", ScopeRepair, s.retry)
	s.guarded(http.MethodPost, "/v1/workflows/{uid}/fork", ScopeRepair, s.fork)
	s.guarded(http.MethodPost, "/v1/workflows/{uid}/accept", ScopeRepair, s.accept)
	s.guarded(http.MethodPost, "/v1/workflows/{uid}/terminate", ScopeRepair, s.terminate)
	s.guarded(http.MethodGet, "/v1/workflows/{uid}/journal", ScopeRead, s.journal)
	s.guarded(http.MethodGet, "/v1/workflows/{uid}/outline", ScopeRead, s.outline)
	s.guarded(http.MethodGet, "/v1/workflows/{uid}/values/{name}", ScopeRead, s.value)
	s.guarded(http.MethodGet, "/v1/workflows/{uid}/published", ScopeRead, s.published)
	s.guarded(http.MethodGet, "/v1/workflows/{uid}/state/{name}", ScopeRead, s.state)
	s.guarded(http.MethodGet, "/v1/workflows/{uid}/streams/{name}", ScopeRead, s.stream)
	for _, lookup := range cfg.Lookups {
		s.guarded(http.MethodGet, lookup.Path, ScopeRead, s.lookup(lookup))
	}
	return s, nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	s.router.ServeHTTP(w, r)
}

// Drain makes readyz fail, so that traffic moves elsewhere. Every other route keeps answering.
func (s *Server) Drain() { s.draining.Store(true) }

// Close ends the requests that are waiting or streaming, which would hold up
// http.Server.Shutdown. Pass it to RegisterOnShutdown.
func (s *Server) Close() { s.close() }

func (s *Server) public(path string, handle echo.HandlerFunc) {
	s.router.Match([]string{http.MethodGet, http.MethodHead}, wire.Prefix+path, handle)
}

var bracesToColons = strings.NewReplacer("{", ":", "}", "")

func (s *Server) guarded(method, path string, scope Scope, handle func(*request) error) {
	s.router.Add(method, wire.Prefix+bracesToColons.Replace(path), func(c echo.Context) error {
		caller, err := s.cfg.Authorizer.Authorize(c.Request())
		if err != nil {
			return err
		}
		if err := caller.need(scope); err != nil {
			return err
		}
		r, err := newRequest(c, caller, s.cfg.CallTimeout)
		if err == nil {
			err = s.findUID(r)
		}
		if err != nil {
			return err
		}
		return s.withinRoom(r, handle)
	})
}

// tidyPath drops doubled and trailing slashes. It also has the router always
// match the escaped path, so that an escaped slash stays inside its uid.
func tidyPath(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		address := c.Request().URL
		segments := strings.FieldsFunc(address.EscapedPath(), func(r rune) bool { return r == '/' })
		address.RawPath = "/" + strings.Join(segments, "/")
		return next(c)
	}
}
