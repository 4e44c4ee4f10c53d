package api_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
)

const mebibyte = 1 << 20

// gauge is a count, with the highest that it has been.
type gauge struct {
	mu        sync.Mutex
	now, peak int
}

func (g *gauge) add(n int) (now, peak int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.peak = max(g.peak, g.now)
	return g.now, g.peak
}

// bulky is a backend whose starts are slow, and whose runs have one large result.
type bulky struct {
	api.Backend
	result   json.RawMessage
	starting gauge
}

func (b *bulky) Start(_ context.Context, req api.StartRequest) (wire.Run, error) {
	b.starting.add(len(req.Arguments))
	defer b.starting.add(-len(req.Arguments))
	time.Sleep(min(time.Duration(len(req.Arguments))*time.Microsecond, 200*time.Millisecond))
	return wire.Run{}, nil
}

func (b *bulky) Describe(_ context.Context, uid string) (run wire.Run, _ error) {
	if uid == "large" {
		run.Result = b.result
	}
	return run, nil
}

// counted measures the answers that are being written.
type counted struct {
	http.ResponseWriter
	writing *gauge
	size    int
	begun   bool
}

func (c *counted) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *counted) WriteHeader(status int) {
	if c.begun = status == http.StatusOK; c.begun {
		c.writing.add(c.size)
	}
	c.ResponseWriter.WriteHeader(status)
}

type bulkySite struct {
	*httptest.Server
	backend *bulky
	writing gauge
	ended   atomic.Int32
}

func serveBulky(t *testing.T, timeout time.Duration) *bulkySite {
	s := &bulkySite{backend: &bulky{result: json.RawMessage(`"` + strings.Repeat("x", 4*mebibyte) + `"`)}}
	server, err := api.New(api.Config{Backend: s.backend, Authorizer: keys, Logger: quiet, CallTimeout: timeout})
	require.NoError(t, err)
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := &counted{ResponseWriter: w, writing: &s.writing, size: len(s.backend.result)}
		if server.ServeHTTP(answer, r); answer.begun {
			s.writing.add(-answer.size)
		}
		s.ended.Add(1)
	}))
	s.Config.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		assert.NoError(t, conn.(*net.TCPConn).SetWriteBuffer(256<<10)) // Or the kernel would take a whole answer.
		return ctx
	}
	s.Start()
	t.Cleanup(s.Close)
	return s
}

func (s *bulkySite) ask(t *testing.T, method, path string, body io.Reader) (status, size int) {
	req, err := http.NewRequestWithContext(t.Context(), method, s.URL+wire.Prefix+path, body)
	require.NoError(t, err)
	req.Header.Set("X-API-Key", "shop-key")
	response, err := s.Client().Do(req)
	require.NoError(t, err)
	defer response.Body.Close()
	read, err := io.Copy(io.Discard, response.Body)
	require.NoError(t, err)
	return response.StatusCode, int(read)
}

// abandon sends the head of a request, and then neither writes nor reads.
func (s *bulkySite) abandon(t *testing.T, method, path string, length int) {
	conn, err := net.Dial("tcp", s.Listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: test\r\nX-API-Key: shop-key\r\nContent-Length: %d\r\n\r\n", method, wire.Prefix+path, length)
	require.NoError(t, err)
}

func TestLargeBodiesTakeTurns(t *testing.T) {
	t.Parallel()
	for _, callers := range []int{2, 20} {
		s := serveBulky(t, patience)
		body := `{"workflow": "Echo", "task_uid": "one", "arguments": ` + string(s.backend.result) + "}"
		var all sync.WaitGroup
		for i := range callers {
			all.Go(func() {
				var sent io.Reader = strings.NewReader(body)
				if i%4 == 1 {
					sent = io.MultiReader(sent) // This hides its length.
				}
				status, _ := s.ask(t, http.MethodPost, "/v1/workflows", sent)
				assert.Equal(t, http.StatusOK, status)
			})
		}
		all.Wait()
		_, peak := s.backend.starting.add(0)
		assert.LessOrEqual(t, peak, 2*api.MaxBody, "%d callers", callers)
	}
}

func TestBodiesThatNeverComeHoldUpNoSmallRequestAndAreGivenUp(t *testing.T) {
	t.Parallel()
	s := serveBulky(t, time.Second)
	for range 3 {
		s.abandon(t, http.MethodPost, "/v1/workflows", api.MaxBody)
	}
	status, _ := s.ask(t, http.MethodPost, "/v1/workflows", strings.NewReader(`{"workflow": "Echo", "task_uid": "one"}`))
	assert.Equal(t, http.StatusOK, status)
	require.Eventually(t, func() bool { return s.ended.Load() == 4 }, 20*time.Second, tick)
}

func TestUnreadAnswersAreBoundedAndGivenUp(t *testing.T) {
	t.Parallel()
	for _, callers := range []int{2, 20} {
		s := serveBulky(t, time.Second)
		for range callers {
			s.abandon(t, http.MethodGet, "/v1/workflows/large", 0)
		}
		require.Eventually(t, func() bool { return int(s.ended.Load()) == callers }, 20*time.Second, tick)
		_, peak := s.writing.add(0)
		assert.LessOrEqual(t, peak, 4*api.MaxPayload, "%d callers", callers)
	}
}

func TestAnAnswerThatFindsNoRoomWaitsForIt(t *testing.T) {
	t.Parallel()
	s := serveBulky(t, patience)
	var reader sync.WaitGroup
	t.Run("while the room is full", func(full *testing.T) {
		for range 15 {
			s.abandon(full, http.MethodGet, "/v1/workflows/large", 0)
		}
		require.Eventually(full, func() bool { now, _ := s.writing.add(0); return now == 15*len(s.backend.result) }, patience, tick)
		reader.Go(func() {
			status, size := s.ask(t, http.MethodGet, "/v1/workflows/large", nil)
			assert.Equal(t, http.StatusOK, status)
			assert.Greater(t, size, len(s.backend.result))
		})
		status, _ := s.ask(full, http.MethodGet, "/v1/workflows/small", nil)
		assert.Equal(full, http.StatusOK, status)
		assert.Never(full, func() bool { return s.ended.Load() > 1 }, 500*time.Millisecond, tick)
	})
	reader.Wait()
}
