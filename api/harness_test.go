package api_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/account"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const (
	patience = time.Minute
	tick     = 10 * time.Millisecond
)

type order struct {
	Amount int64 `json:"amount"`
}

var (
	echo   = durable.Workflow[json.RawMessage, json.RawMessage]{Name: "Echo"}
	refund = durable.Workflow[order, bool]{Name: "Refund", Queue: "payments"}
	batch  = durable.Workflow[struct{}, bool]{Name: "Batch"}
	flaky  = durable.Workflow[struct{}, int32]{Name: "Flaky"}
	chat   = durable.Workflow[struct{}, struct{}]{Name: "Chat"}

	decision = durable.Signal[bool]{Name: "decision", Once: true}
	say      = durable.Signal[string]{Name: "say"}
	words    = durable.Stream[string]{Name: "words"}
	heard    = durable.State[int]{Name: "heard"}
)

func workflows() []durable.Handler {
	var attempts atomic.Int32
	return []durable.Handler{
		echo.Handle(func(_ durable.Context, in json.RawMessage) (json.RawMessage, error) { return in, nil }),
		refund.Handle(func(ctx durable.Context, o order) (bool, error) {
			if _, err := durable.Step(ctx, "quote", func(context.Context) (int64, error) { return o.Amount, nil }); err != nil {
				return false, err
			}
			return decision.Receive(ctx, time.Hour)
		}, decision),
		batch.Handle(func(ctx durable.Context, _ struct{}) (bool, error) { return refund.Call(ctx, "child", order{}) }),
		flaky.Handle(func(ctx durable.Context, _ struct{}) (int32, error) {
			return durable.Step(ctx, "call", func(context.Context) (int32, error) {
				if attempt := attempts.Add(1); attempt > 1 {
					return attempt, nil
				}
				return 0, &durable.Error{Code: "BUSY", Message: "try later"}
			})
		}),
		chat.Handle(func(ctx durable.Context, _ struct{}) (struct{}, error) {
			for count := 1; ; count++ {
				word, err := say.Receive(ctx, durable.Forever)
				if err != nil || word == "bye" {
					return struct{}{}, err
				}
				if err := errors.Join(heard.Set(ctx, count), words.Append(ctx, word)); err != nil {
					return struct{}{}, err
				}
			}
		}, say),
		fragile(),
		account.Handler(""),
	}
}

var keys = api.Keys{
	{Caller: api.Caller{Name: "shop", Scopes: api.AllScopes()}, Secrets: func() string { return "shop-key" }},
	{Caller: api.Caller{Name: "auditor", Scopes: []api.Scope{api.ScopeRead}}, Secrets: func() string { return "auditor-key" }},
	{Caller: api.Caller{Name: "clerk", Scopes: []api.Scope{api.ScopeCancel}}, Secrets: func() string { return "clerk-key" }},
	{Caller: api.Caller{Name: "teller", Scopes: []api.Scope{api.ScopeSignal}}, Secrets: func() string { return "teller-key" }},
	{Caller: api.Caller{Name: "unset", Scopes: api.AllScopes()}, Secrets: func() string { return "\n" }},
}

var quiet = slog.New(slog.DiscardHandler)

// site is the API on a real listener. Every answer that passes through it is checked against the OpenAPI document.
type site struct {
	t      *testing.T
	server *api.Server
	url    string
	header http.Header
}

func library(t *testing.T, config durable.Config, open func(durable.Config) (*durable.Client, error)) *api.Library {
	t.Helper()
	config.Workflows, config.Logger, config.Version = workflows(), quiet, "v1"
	client, err := open(config)
	require.NoError(t, err)
	t.Cleanup(func() { client.Stop(context.Background()) })
	return api.NewLibrary(client, config.Workflows)
}

func inMemory(t *testing.T, config durable.Config) *api.Library {
	return library(t, config, func(c durable.Config) (*durable.Client, error) { return durable.NewInMemory(t.Context(), c) })
}

func onPostgres(t *testing.T, config durable.Config) *api.Library {
	config.Schema = pgtest.Schema(t)
	return library(t, config, func(c durable.Config) (*durable.Client, error) { return durable.New(t.Context(), pgtest.Pool(t), c) })
}

func onBothStores(t *testing.T, test func(t *testing.T, s site)) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T, durable.Config) *api.Library{"memory": inMemory, "postgres": onPostgres} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, mount(t, api.Config{Backend: open(t, durable.Config{})}))
		})
	}
}

func newSite(t *testing.T) site { return mount(t, api.Config{Backend: inMemory(t, durable.Config{})}) }

func mount(t *testing.T, config api.Config) site {
	t.Helper()
	config.Authorizer, config.Logger = keys, cmp.Or(config.Logger, quiet)
	server, err := api.New(config)
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle(wire.Prefix+"/", server)
	listener := httptest.NewServer(mux)
	t.Cleanup(listener.Close)
	t.Cleanup(server.Close)
	return site{t: t, server: server, url: listener.URL + wire.Prefix, header: http.Header{}}.with(api.KeyHeader, "shop-key")
}

func (s site) with(header, value string) site {
	s.header = s.header.Clone()
	s.header.Set(header, value)
	return s
}

type response struct {
	status int
	header http.Header
	body   string
}

func (s site) open(method, path string, body io.Reader) *http.Response {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, body)
	require.NoError(s.t, err)
	req.Header = s.header
	resp, err := (&http.Client{Timeout: 2 * patience}).Do(req)
	require.NoError(s.t, err)
	return resp
}

func (s site) send(method, path string, body io.Reader) response {
	s.t.Helper()
	resp := s.open(method, path, body)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(s.t, err)

	if route, _, err := documented().FindRoute(resp.Request); err == nil && resp.StatusCode != http.StatusInternalServerError {
		assert.NoError(s.t, openapi3filter.ValidateResponse(s.t.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: resp.Request, Route: route},
			Status:                 resp.StatusCode, Header: resp.Header, Body: io.NopCloser(bytes.NewReader(text)),
			Options: &openapi3filter.Options{IncludeResponseStatus: true, ExcludeResponseBody: route.Operation.OperationID == "stream" && resp.StatusCode == http.StatusOK},
		}), "%s %s", method, path)
	}
	return response{resp.StatusCode, resp.Header, string(text)}
}

// direct calls the handler with no network or mux in between.
func (s site) direct(method, path string, body io.Reader) response {
	req, served := httptest.NewRequest(method, wire.Prefix+path, body), httptest.NewRecorder()
	req.Header = s.header
	s.server.ServeHTTP(served, req)
	return response{served.Code, served.Header(), served.Body.String()}
}

func (s site) get(path string) response {
	s.t.Helper()
	return s.send(http.MethodGet, path, nil)
}

func (s site) post(path, body string) response {
	s.t.Helper()
	return s.send(http.MethodPost, path, strings.NewReader(body))
}

func ok[T any](t *testing.T, r response) (value T) {
	t.Helper()
	require.Equal(t, http.StatusOK, r.status, r.body)
	require.NoError(t, json.Unmarshal([]byte(r.body), &value))
	return value
}

func refused(t *testing.T, r response, status int, says string) {
	t.Helper()
	var problem wire.Problem
	assert.Equal(t, status, r.status, r.body)
	assert.NoError(t, json.Unmarshal([]byte(r.body), &problem))
	assert.Contains(t, problem.Detail, says)
}

func (s site) start(workflow, uid string) wire.Run {
	s.t.Helper()
	body, err := json.Marshal(wire.Start{Workflow: workflow, TaskUID: uid})
	require.NoError(s.t, err)
	return ok[wire.Run](s.t, s.post("/v1/workflows", string(body)))
}

func (s site) await(uid string, status wire.Status) (run wire.Run) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		run = wire.Run{}
		assert.NoError(c, json.Unmarshal([]byte(s.get("/v1/workflows/"+uid).body), &run))
		assert.Equal(c, status, run.Status)
	}, patience, tick)
	return run
}

func (s site) list(query string) (uids []string) {
	s.t.Helper()
	for _, run := range ok[wire.Page](s.t, s.get("/v1/workflows?"+query)).Items {
		uids = append(uids, run.UID)
	}
	return uids
}

func loadDocument(config api.Config) *openapi3.T {
	config.Backend, config.Authorizer = &api.Library{}, keys
	served := httptest.NewRecorder()
	must(api.New(config)).ServeHTTP(served, httptest.NewRequest(http.MethodGet, wire.Prefix+"/openapi.json", nil))
	return must(openapi3.NewLoader().LoadFromData(served.Body.Bytes()))
}

// documented routes by the served document, made strict: a key that it doesn't describe is an error.
var documented = sync.OnceValue(func() routers.Router {
	document := loadDocument(api.Config{})
	for _, schema := range document.Components.Schemas {
		forbidExtraKeys(schema)
	}
	// Relative to any host.
	for path, item := range document.Paths.Map() {
		document.Paths.Delete(path)
		document.Paths.Set(wire.Prefix+path, item)
	}
	document.Servers = nil
	return must(legacy.NewRouter(document))
})

func forbidExtraKeys(schema *openapi3.SchemaRef) {
	if schema == nil || schema.Ref != "" {
		return
	}
	for _, property := range schema.Value.Properties {
		schema.Value.AdditionalProperties.Has = new(false)
		forbidExtraKeys(property)
	}
	forbidExtraKeys(schema.Value.Items)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
