package rest_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

const key = "the-service-key"

// serve answers each request with its number, from 1.
func serve(t *testing.T, answer func(w http.ResponseWriter, r *http.Request, number int)) (rest.Service, *atomic.Int32) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer(w, r, int(requests.Add(1)))
	}))
	t.Cleanup(server.Close)
	return rest.Service{Client: rest.NewClient(time.Minute), Name: "Peer", URL: server.URL, Key: key}, &requests
}

func TestOnlyWhatIsSafeIsRetried(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		request rest.Request
		status  int
		tries   int32
		final   bool
	}{
		{rest.Request{Method: http.MethodGet}, http.StatusBadGateway, 3, false},
		{rest.Request{Method: http.MethodGet, Once: true}, http.StatusBadGateway, 1, false},
		{rest.Request{Method: http.MethodGet}, http.StatusInternalServerError, 1, false},
		{rest.Request{Method: http.MethodGet}, http.StatusForbidden, 1, true},
		{rest.Request{Method: http.MethodPost}, http.StatusServiceUnavailable, 1, false},
		{rest.Request{Method: http.MethodPost}, 0, 1, false},
		{rest.Request{Method: http.MethodPost}, http.StatusTooManyRequests, 3, false},
		{rest.Request{Method: http.MethodPost, Repeatable: true}, 0, 3, false},
	} {
		t.Run(fmt.Sprint(test.request.Method, test.status), func(t *testing.T) {
			t.Parallel()
			service, requests := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) {
				if test.status == 0 {
					panic(http.ErrAbortHandler)
				}
				w.WriteHeader(test.status)
			})
			err := service.Do(t.Context(), test.request, nil)
			require.Error(t, err)
			assert.Equal(t, test.status, rest.StatusOf(err))
			assert.Equal(t, test.final, catalog.IsFinal(err))
			assert.Equal(t, test.tries, requests.Load())
		})
	}
}

func TestRetryAfterIsObeyedOrHandedOn(t *testing.T) {
	t.Parallel()
	service, requests := serve(t, func(w http.ResponseWriter, _ *http.Request, number int) {
		w.Header().Set("Retry-After", []string{"1", "600"}[number-1])
		w.WriteHeader(http.StatusTooManyRequests)
	})
	began := time.Now()
	var failed *rest.Error
	require.ErrorAs(t, service.Do(t.Context(), rest.Request{Method: http.MethodGet}, nil), &failed)
	assert.GreaterOrEqual(t, time.Since(began), time.Second)
	assert.EqualValues(t, 2, requests.Load())
	assert.Equal(t, 10*time.Minute, failed.RetryAfter())
}

func TestAnAnswerThatCannotBeUsedIsAnError(t *testing.T) {
	t.Parallel()
	for body, message := range map[string]string{
		`{"success":false,"message":"no","runtime":{"reason":"no credits"}}`: "Peer answered GET /x with HTTP 200: no: no credits",
		`{"success":false,"detail":[{"loc":["body"]}]}`:                      `[{"loc":["body"]}]`,
		`{"success":false,"detail":"bad key ` + key + `"}`:                   "bad key [redacted]",
		`<html>`:                 "not the JSON expected",
		strings.Repeat(" ", 101): "larger than 100 bytes",
	} {
		service, _ := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { _, _ = io.WriteString(w, body) })
		assert.ErrorContains(t, service.Do(t.Context(), rest.Request{Method: http.MethodGet, Path: "/x", MaxReply: 100}, &struct{}{}), message)
	}
}

func TestACallIsBoundedEvenWhileItsAnswerTrickles(t *testing.T) {
	t.Parallel()
	service, _ := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	service.URL = strings.Replace(service.URL, "//", "//user:password@", 1)
	err := service.Do(t.Context(), rest.Request{Method: http.MethodGet, Path: "/x", Timeout: 50 * time.Millisecond}, nil)
	assert.EqualError(t, err, "Peer did not answer GET /x: the call timed out")
	assert.False(t, catalog.IsFinal(err))
}

func TestAKeyDoesNotFollowARedirect(t *testing.T) {
	t.Parallel()
	elsewhere, reached := serve(t, func(http.ResponseWriter, *http.Request, int) {})
	service, _ := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		http.Redirect(w, r, elsewhere.URL, http.StatusTemporaryRedirect)
	})
	assert.Equal(t, http.StatusTemporaryRedirect, rest.StatusOf(service.Do(t.Context(), rest.Request{Method: http.MethodGet}, nil)))
	assert.Zero(t, reached.Load())
}

func TestARejectedTokenIsReplacedOnce(t *testing.T) {
	t.Parallel()
	service, requests := serve(t, func(w http.ResponseWriter, r *http.Request, number int) {
		assert.Equal(t, "Bearer "+strings.Repeat("token", number), r.Header.Get("Authorization"))
		assert.Empty(t, r.Header.Get("X-API-Key"))
		w.WriteHeader(http.StatusUnauthorized)
	})
	renewing := func(_ context.Context, rejected rest.Secret) (rest.Secret, error) { return rejected + "token", nil }
	assert.True(t, catalog.IsFinal(service.Do(t.Context(), rest.Request{Method: http.MethodPost, As: renewing}, nil)))
	assert.EqualValues(t, 2, requests.Load())
}

func TestIAMsNotFoundIsNotTheServices(t *testing.T) {
	t.Parallel()
	iam, _ := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { w.WriteHeader(http.StatusNotFound) })
	minting := func(ctx context.Context, _ rest.Secret) (rest.Secret, error) {
		return "", iam.Do(ctx, rest.Request{Method: http.MethodPost}, nil)
	}
	err := iam.Do(t.Context(), rest.Request{Method: http.MethodDelete, As: minting}, nil)
	assert.True(t, catalog.IsFinal(err))
	assert.False(t, rest.IsNotFound(err))
}

func TestAnIDStaysOneSegment(t *testing.T) {
	t.Parallel()
	service, _ := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) { _ = json.NewEncoder(w).Encode(r.RequestURI) })
	for id, segment := range map[string]string{"a/b?c#d": "a%2Fb%3Fc%23d", "..": "%2E%2E", "%s é": "%25s%20%C3%A9"} {
		var uri string
		require.NoError(t, service.Do(t.Context(), rest.Request{Method: http.MethodGet, Path: rest.Path("/things/%s/cancel", id)}, &uri))
		assert.Equal(t, "/things/"+segment+"/cancel", uri)
	}
}

func TestASecretNeverPrints(t *testing.T) {
	t.Parallel()
	holder := struct{ Key rest.Secret }{key}
	encoded, err := json.Marshal(holder)
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprintf("%v %+v %#v %s %q %s", holder, holder, holder, holder, holder, encoded), key)
}
