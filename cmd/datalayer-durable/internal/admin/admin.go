// Package admin answers the admin port: the console, the metrics and DBOS's short paths, with no key.
package admin

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/console"
	"github.com/datalayer/datalayer-durable/api/wire"
)

// Handler serves the console and the metrics, and the short paths that DBOS's admin port has. Every caller
// may do anything, so it must listen on loopback only.
func Handler(backend api.Backend, metrics http.Handler, callTimeout time.Duration, log *slog.Logger) (http.Handler, error) {
	page, err := console.New(console.Config{
		Backend: backend, CallTimeout: callTimeout, Logger: log,
		Authorizer: api.AuthorizerFunc(func(*http.Request) (api.Caller, error) {
			return api.Caller{Name: "admin", Scopes: api.AllScopes()}, nil
		}),
	})
	if err != nil {
		return nil, err
	}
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
	// To DBOS, resuming is also how a failed or stalled run is taken up again.
	routes.HandleFunc("POST /workflows/{uid}/resume", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
		defer cancel()
		path := r.URL.EscapedPath()
		if run, err := backend.Describe(ctx, r.PathValue("uid")); err == nil && (run.Status == wire.Failed || run.Stalled != nil && !run.Paused) {
			path = strings.TrimSuffix(path, "resume") + "retry"
		}
		underAPI(w, r, path)
	})
	return console.Guard(nil, notFromSteps(routes)), nil
}

// stepsUserAgent is what the catalog's HTTP client calls itself.
const stepsUserAgent = "datalayer-durable"

// notFromSteps refuses this service's own calls. Steps call URLs that users give, such as an agent's
// endpoint, and a step can reach loopback.
func notFromSteps(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.UserAgent() == stepsUserAgent {
			http.Error(w, "the admin port takes no requests from workflows", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
