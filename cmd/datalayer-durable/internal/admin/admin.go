// Package admin answers the admin port: the console, the metrics and DBOS's short paths.
package admin

import (
	"context"
	"crypto/subtle"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/console"
	"github.com/datalayer/datalayer-durable/api/wire"
)

// Handler serves the console and the metrics, and the short paths that DBOS's admin port has. Whoever has
// the token may do anything. The metrics and the page's own files need none.
func Handler(backend api.Backend, token string, metrics http.Handler, callTimeout time.Duration, log *slog.Logger) (http.Handler, error) {
	authorizer := holderOf(token)
	page, err := console.New(console.Config{Backend: backend, Authorizer: authorizer, CallTimeout: callTimeout, Logger: log})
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
		if _, err := authorizer.Authorize(r); err == nil && needsRetry(ctx, backend, r.PathValue("uid")) {
			path = strings.TrimSuffix(path, "resume") + "retry"
		}
		underAPI(w, r, path)
	})
	return console.Guard(nil, notFromSteps(routes)), nil
}

func needsRetry(ctx context.Context, backend api.Backend, uid string) bool {
	run, err := backend.Describe(ctx, uid)
	return err == nil && (run.Status == wire.Failed || run.Stalled != nil && !run.Paused)
}

// holderOf admits a request that has the token, as a Bearer token or as a key.
func holderOf(token string) api.AuthorizerFunc {
	return func(r *http.Request) (api.Caller, error) {
		sent := strings.TrimSpace(r.Header.Get(api.KeyHeader))
		if words := strings.Fields(r.Header.Get("Authorization")); len(words) == 2 && strings.EqualFold(words[0], "Bearer") {
			sent = words[1]
		}
		if sent == "" || subtle.ConstantTimeCompare([]byte(sent), []byte(token)) != 1 {
			return api.Caller{}, wire.ErrUnauthenticated.Withf(
				`the admin port needs its token: run "datalayer-durable link" beside the server, as the server's user`)
		}
		return api.Caller{Name: "admin", Scopes: api.AllScopes()}, nil
	}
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
