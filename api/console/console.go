// Package console is a web page on which an operator can look into runs and intervene in them.
// It is embedded, and fetches nothing from outside.
//
// It authenticates nobody unless it is given an Authorizer. Serve it on loopback, or behind your own sign-in:
//
//	page, err := console.New(console.Config{Backend: api.NewLibrary(client, workflows), Hosts: []string{"ops.example.com"}})
//	mux.Handle("/durable/", requireStaff(http.StripPrefix("/durable", page)))
package console

import (
	"embed"
	"io/fs"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
)

//go:embed assets
var embedded embed.FS

// Config configures the console.
type Config struct {
	// Backend is required. What it lacks of the optional interfaces, the page goes without.
	Backend api.Backend
	// Hosts are the names under which the console is reached, on any port. Loopback is always allowed.
	Hosts []string
	// Authorizer names the person behind each request for data, and limits what they may do.
	// By default everyone is "console", and may do anything.
	Authorizer api.Authorizer
	// CallTimeout and Logger are as in [api.Config].
	CallTimeout time.Duration
	Logger      *slog.Logger
}

// New returns the console's handler. It serves the page at "/", and under it the API that the page calls.
func New(config Config) (http.Handler, error) {
	if config.Authorizer == nil {
		config.Authorizer = api.AuthorizerFunc(func(*http.Request) (api.Caller, error) {
			return api.Caller{Name: "console", Scopes: api.AllScopes()}, nil
		})
	}
	data, err := api.New(api.Config{Backend: config.Backend, Authorizer: config.Authorizer, CallTimeout: config.CallTimeout, Logger: config.Logger})
	if err != nil {
		return nil, err
	}
	assets, err := fs.Sub(embedded, "assets")
	if err != nil {
		return nil, err
	}
	files := http.FileServerFS(assets)
	return Guard(config.Hosts, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasPrefix("/"+strings.TrimPrefix(r.URL.Path, "/"), wire.Prefix+"/"):
			data.ServeHTTP(w, r)
		case r.Method == http.MethodGet || r.Method == http.MethodHead:
			w.Header().Set("Cache-Control", "no-cache")
			files.ServeHTTP(w, r)
		default:
			refuse(w, http.StatusNotFound, "there is no such route")
		}
	})), nil
}
