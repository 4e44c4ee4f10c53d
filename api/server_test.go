package api_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
)

func TestEveryDocumentedRouteIsServedAndGuardedAsDocumented(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	document := loadDocument(api.Config{})
	require.NoError(t, document.Validate(t.Context()))
	manual, err := os.ReadFile("../docs/api.md")
	require.NoError(t, err)

	for template, item := range document.Paths.Map() {
		path := strings.NewReplacer("{uid}", "a", "{name}", "b", "{id}", "c").Replace(template)
		for method, operation := range item.Operations() {
			assert.Contains(t, string(manual), "`"+method+" "+template+"`")
			_, _, err := documented().FindRoute(must(http.NewRequest(method, s.url+path, nil)))
			require.NoError(t, err, "answers from %s would go unchecked", path)
			if operation.Security != nil {
				assert.Equal(t, http.StatusOK, s.with(api.KeyHeader, "").send(method, path, nil).status, path)
				continue
			}
			for _, key := range []string{"", " ", "shop-ke", "SHOP-KEY", "shop-key2"} {
				refused(t, s.with(api.KeyHeader, key).send(method, path, nil), http.StatusUnauthorized, api.KeyHeader)
			}
			reading := s.with(api.KeyHeader, "auditor-key").send(method, path, nil)
			assert.NotContains(t, reading.body, "there is no route")
			assert.Equal(t, method != http.MethodGet, reading.status == http.StatusForbidden, "%s %s", method, path)
		}
	}
	refused(t, s.get("/v2/workflows"), http.StatusNotFound, "there is no route")
	refused(t, s.send(http.MethodPut, "/v1/workflows", nil), http.StatusMethodNotAllowed, "there is no route PUT")
	assert.Equal(t, http.StatusOK, s.direct(http.MethodGet, "//v1//workflows", nil).status)
}

func TestALookupIsServedAndDocumented(t *testing.T) {
	t.Parallel()
	backend := inMemory(t, durable.Config{})
	config := api.Config{Backend: backend, Lookups: []api.Lookup{{
		Path: "/v1/orders/{id}/run", Query: []string{"shop"}, Summary: "An order's run",
		Find: func(ctx context.Context, params map[string]string) (wire.Run, error) {
			return backend.Describe(ctx, params["shop"]+":"+params["id"])
		},
	}}}
	s := mount(t, config)
	s.start("Echo", "north:7")
	assert.Equal(t, "north:7", ok[wire.Run](t, s.get("/v1/orders/7/run?shop=north")).UID)
	refused(t, s.get("/v1/orders/7/run?shop=south"), http.StatusNotFound, "no such run")
	refused(t, s.get("/v1/orders/7/run"), http.StatusUnprocessableEntity, "shop is required")
	refused(t, s.with(api.KeyHeader, "").get("/v1/orders/7/run?shop=north"), http.StatusUnauthorized, api.KeyHeader)

	document := loadDocument(config)
	require.NoError(t, document.Validate(t.Context()))
	assert.Len(t, document.Paths.Find("/v1/orders/{id}/run").Get.Parameters, 2)
}

// troubled is a Backend with none of the optional interfaces, whose engine hangs or breaks.
type troubled struct{ api.Backend }

func (troubled) Describe(ctx context.Context, uid string) (wire.Run, error) {
	switch uid {
	case "panics":
		panic(wire.ErrNotFound)
	case "fails":
		return wire.Run{}, errors.New("an inner secret")
	}
	<-ctx.Done()
	return wire.Run{}, ctx.Err()
}

func (troubled) Cancel(context.Context, api.CancelRequest) (wire.Ack, error) {
	return wire.Ack{Reports: map[string]wire.Report{"contents": {State: "running", Detail: "too late"}}}, nil
}

func (troubled) Health(ctx context.Context) api.Health {
	<-ctx.Done()
	return api.Health{Database: wire.Part{Detail: "no answer"}, Workers: wire.Part{Ready: true}}
}

func TestAnEngineThatHangsGives503AndReadinessNamesThePart(t *testing.T) {
	t.Parallel()
	s := mount(t, api.Config{Backend: troubled{}, CallTimeout: 20 * time.Millisecond})
	hung := s.get("/v1/workflows/hangs")
	refused(t, hung, http.StatusServiceUnavailable, "may have taken effect")
	assert.Equal(t, "1", hung.header.Get("Retry-After"))
	refused(t, s.get("/readyz"), http.StatusServiceUnavailable, "database: no answer")
	assert.Equal(t, http.StatusOK, s.get("/healthz").status)
}

func TestAnUnexpectedFailureIsLoggedAndNotShown(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	s := mount(t, api.Config{Backend: troubled{}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	for _, uid := range []string{"fails", "panics"} {
		r := s.direct(http.MethodGet, "/v1/workflows/"+uid, nil)
		refused(t, r, http.StatusInternalServerError, "internal error")
		assert.NotContains(t, r.body, "secret")
	}
	assert.Contains(t, log.String(), "an inner secret")
	assert.Contains(t, log.String(), "troubled.Describe")
}

func TestACancelsAnswerCarriesWhatTheBackendReports(t *testing.T) {
	t.Parallel()
	assert.JSONEq(t, `{"ok": true, "reports": {"contents": {"cancelled": false, "state": "running", "detail": "too late"}}}`,
		mount(t, api.Config{Backend: troubled{}}).post("/v1/workflows/a/cancel", "").body)
}

// wrapper has every optional method, around an engine that may not.
type wrapper struct {
	*api.Library
	engine api.Backend
}

func (w wrapper) Unwrap() api.Backend { return w.engine }

func TestWhatAnEngineLacksAnswers501(t *testing.T) {
	t.Parallel()
	for _, backend := range []api.Backend{troubled{}, wrapper{engine: troubled{}}} {
		s := mount(t, api.Config{Backend: backend})
		for _, path := range []string{"/pause", "/resume", "/retry", "/fork", "/accept", "/terminate"} {
			refused(t, s.post("/v1/workflows/a"+path, ""), http.StatusNotImplemented, "this engine cannot")
		}
		for _, path := range []string{"?wait=1", "/state/b", "/streams/b", "/journal"} {
			refused(t, s.get("/v1/workflows/a"+path), http.StatusNotImplemented, "this engine cannot")
		}
	}
}

func TestDrainFailsReadinessAndNothingElse(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	assert.True(t, ok[wire.Readiness](t, s.get("/readyz")).Ready)
	s.server.Drain()
	refused(t, s.get("/readyz"), http.StatusServiceUnavailable, "frontend: stopping")
	s.start("Echo", "a")
}

func TestAServerIsNeverMadeWithoutAnAuthorizer(t *testing.T) {
	t.Parallel()
	_, err := api.New(api.Config{Backend: troubled{}})
	assert.ErrorContains(t, err, "Authorizer")
}

func TestTheAPIKnowsNoCatalogAndItsWireTypesKnowNoServer(t *testing.T) {
	t.Parallel()
	dependencies := func(pkg string) []string {
		output, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", pkg).Output()
		require.NoError(t, err)
		return strings.Fields(string(output))
	}
	assert.NotContains(t, dependencies("."), "github.com/datalayer/datalayer-durable/catalog")
	assert.Equal(t, []string{"github.com/datalayer/datalayer-durable/durable/durabletype", "github.com/datalayer/datalayer-durable/api/wire"}, dependencies("./wire"))
}
