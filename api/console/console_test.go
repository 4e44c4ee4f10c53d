package console_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/console"
	"github.com/datalayer/datalayer-durable/durable"
)

const (
	list   = "/api/durable/v1/workflows"
	cancel = list + "/unknown/cancel"
)

func newConsole(t *testing.T, config console.Config) http.Handler {
	client, err := durable.NewInMemory(t.Context(), durable.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { client.Stop(t.Context()) })
	config.Backend = api.NewLibrary(client, nil)
	page, err := console.New(config)
	require.NoError(t, err)
	return page
}

func answer(page http.Handler, method, url string, headers ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, url, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	page.ServeHTTP(w, r)
	return w
}

func TestOnlyLoopbackAndConfiguredHostsAreAnswered(t *testing.T) {
	t.Parallel()
	page := newConsole(t, console.Config{Hosts: []string{" Ops.Example.com:443 "}})
	for host, status := range map[string]int{
		"localhost:4407": 200, "LOCALHOST.": 200, "127.0.0.1:9": 200, "[::1]:4407": 200, "ops.example.com": 200,
		"example.com": 403, "localhost.example.com": 403, "127.0.0.1.example.com": 403, "192.0.2.1:4407": 403,
	} {
		for _, path := range []string{"/", list} {
			assert.Equal(t, status, answer(page, http.MethodGet, "http://"+host+path).Code, host+path)
		}
	}
}

func TestOtherSitesMayOnlyLinkToThePage(t *testing.T) {
	t.Parallel()
	page := newConsole(t, console.Config{})
	const here = "http://localhost:4407"
	for _, c := range []struct {
		method, path string
		headers      []string
		status       int
	}{
		{http.MethodPost, cancel, nil, 404},
		{http.MethodPost, cancel, []string{"Origin", here}, 404},
		{http.MethodPost, cancel, []string{"Origin", "https://proxy.example.com", "Sec-Fetch-Site", "same-origin"}, 404},
		{http.MethodPost, cancel, []string{"Origin", "http://localhost:3000"}, 403},
		{http.MethodPost, cancel, []string{"Origin", "null"}, 403},
		{http.MethodPost, cancel, []string{"Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "document"}, 403},
		{http.MethodGet, list, []string{"Origin", "https://example.com"}, 403},
		{http.MethodGet, list, []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "script"}, 403},
		{http.MethodGet, "/", []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "iframe"}, 403},
		{http.MethodGet, "/", []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"}, 200},
	} {
		got := answer(page, c.method, here+c.path, c.headers...)
		assert.Equal(t, c.status, got.Code, "%v", c)
		assert.Contains(t, got.Header().Get("Content-Security-Policy"), "frame-ancestors 'none'")
	}
}

func TestAnAuthorizerLimitsWhatAnOperatorMayDo(t *testing.T) {
	t.Parallel()
	page := newConsole(t, console.Config{Authorizer: api.AuthorizerFunc(func(*http.Request) (api.Caller, error) {
		return api.Caller{Name: "viewer", Scopes: []api.Scope{api.ScopeRead}}, nil
	})})
	for _, prefix := range []string{"/ops", "/ops/"} {
		mounted := http.StripPrefix(prefix, page)
		assert.Equal(t, http.StatusOK, answer(mounted, http.MethodGet, "http://localhost/ops/").Code)
		assert.Equal(t, http.StatusOK, answer(mounted, http.MethodGet, "http://localhost/ops"+list).Code)
		assert.Equal(t, http.StatusForbidden, answer(mounted, http.MethodPost, "http://localhost/ops"+cancel).Code)
	}
}
