package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/console"
	"github.com/datalayer/datalayer-durable/api/wire"
)

const (
	adminPortVariable   = "DATALAYER_DURABLE_ADMIN_PORT"
	metricsPortVariable = "DATALAYER_DURABLE_METRICS_PORT"
	loopback            = "127.0.0.1"
)

type adminSettings struct {
	Port        int  `env:"DATALAYER_DURABLE_ADMIN_PORT" envDefault:"4407"`
	MetricsPort *int `env:"DATALAYER_DURABLE_METRICS_PORT"`
}

// sidePorts are the ports beside the API's. metrics is nil unless it was asked for.
type sidePorts struct{ admin, metrics net.Listener }

func listen(host string, port int) (net.Listener, error) {
	return net.Listen("tcp", net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(port)))
}

func (s service) listenAside(log *slog.Logger) (ports sidePorts, err error) {
	admin := s.settings.Admin
	ports.admin, err = listen(loopback, admin.Port)
	if err != nil && s.environment[adminPortVariable] == "" {
		// A second worker on one machine shouldn't need a setting for a port that it may never be asked on.
		log.Warn("the usual admin port is taken, so a free one is used", "error", err)
		ports.admin, err = listen(loopback, 0)
	}
	if err != nil {
		return ports, fmt.Errorf("%w; %s chooses another port", err, adminPortVariable)
	}
	if admin.MetricsPort != nil {
		if ports.metrics, err = listen(s.settings.Bind, *admin.MetricsPort); err != nil {
			ports.close()
			return sidePorts{}, fmt.Errorf("%w; %s chooses another port", err, metricsPortVariable)
		}
	}
	return ports, nil
}

func (p sidePorts) close() {
	for _, listener := range []net.Listener{p.admin, p.metrics} {
		if listener != nil {
			_ = listener.Close()
		}
	}
}

// serve answers on the ports until they are closed.
func (p sidePorts) serve(backend api.Backend, metrics http.Handler, callTimeout time.Duration, log *slog.Logger) error {
	page, err := console.New(console.Config{
		Backend: backend, CallTimeout: callTimeout, Logger: log,
		Authorizer: api.AuthorizerFunc(func(*http.Request) (api.Caller, error) {
			return api.Caller{Name: "admin", Scopes: api.AllScopes()}, nil
		}),
	})
	if err != nil {
		return err
	}
	answer := func(name string, listener net.Listener, handler http.Handler) {
		log.Info("serving "+name, "address", listener.Addr())
		go func() {
			if err := newHTTPServer(handler, log).Serve(listener); !errors.Is(err, net.ErrClosed) {
				log.Error("no longer serving "+name, "error", err)
			}
		}()
	}
	answer("the admin port", p.admin, adminRoutes(backend, page, metrics, callTimeout))
	if p.metrics != nil {
		routes := http.NewServeMux()
		routes.Handle("GET /metrics", metrics)
		answer("metrics", p.metrics, routes)
	}
	return nil
}

// adminRoutes adds to the console the short paths that DBOS's admin port has.
func adminRoutes(backend api.Backend, page, metrics http.Handler, callTimeout time.Duration) http.Handler {
	underAPI := func(w http.ResponseWriter, r *http.Request, path string) {
		r = r.Clone(r.Context())
		r.URL = (&url.URL{Path: wire.Prefix, RawQuery: r.URL.RawQuery}).JoinPath("v1", path)
		page.ServeHTTP(w, r)
	}
	routes := http.NewServeMux()
	routes.Handle("/", page)
	routes.Handle("GET /metrics", metrics)
	for _, pattern := range []string{"GET /workflows", "/workflows/"} {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { underAPI(w, r, r.URL.EscapedPath()) })
	}
	// To DBOS, resuming is also how a failed run is taken up again.
	routes.HandleFunc("POST /workflows/{uid}/resume", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
		defer cancel()
		path := r.URL.EscapedPath()
		if run, err := backend.Describe(ctx, r.PathValue("uid")); err == nil && run.Status == wire.Failed {
			path = strings.TrimSuffix(path, "resume") + "retry"
		}
		underAPI(w, r, path)
	})
	return console.Guard(nil, notFromSteps(routes))
}

// stepsUserAgent is what the catalog's HTTP client calls itself.
const stepsUserAgent = "datalayer-durable"

// notFromSteps refuses this service's own calls. Steps call URLs that users give, such as an agent's
// endpoint, and from a step this port is as near as it is to an operator.
func notFromSteps(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.UserAgent() == stepsUserAgent {
			http.Error(w, "the admin port takes no requests from workflows", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
