package growth

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The second empties the pools.
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// It is not parallel, since it measures the heap.
func TestUpdatesThatWaitForTheirAnswersKeepNeitherRoomNorBodies(t *testing.T) {
	const key, waiting = "0123456789abcdef0123456789abcdef", 36
	r := rig.Postgres(t)
	backend := api.NewLibrary(r.Client(), []durable.Handler{flow.Handle(receivePing)})
	handler, err := api.New(api.Config{Backend: backend, Authorizer: api.Keys{{
		Caller: api.Caller{Name: "shop", Scopes: api.AllScopes()}, Secrets: func() string { return key },
	}}})
	require.NoError(t, err)
	server := httptest.NewServer(handler)
	defer server.Close()
	ctx, cancel := context.WithCancel(r.Ctx)
	defer cancel()
	body := `{"name":"ask","payload":"` + strings.Repeat("x", mebibyte) + `"}`
	update := func(wait string) (status int) {
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+"/api/durable/v1/workflows/slow/update?wait="+wait, strings.NewReader(body))
		req.Header.Set("X-API-Key", key)
		res, err := server.Client().Do(req)
		if err != nil {
			return 0
		}
		defer res.Body.Close()
		_, _ = io.Copy(io.Discard, res.Body)
		return res.StatusCode
	}
	rig.Start(r, flow, "slow", 0)
	before := liveBytes()
	for range waiting {
		go update("60")
	}
	require.Eventually(t, func() bool {
		var stored int
		return r.Pool.QueryRow(r.Ctx, "SELECT inbox FROM "+r.Schema+".run").Scan(&stored) == nil && stored == waiting
	}, 20*time.Second, 50*time.Millisecond)
	assert.Equal(t, http.StatusAccepted, update("0"))
	assert.Less(t, liveBytes()-before, waiting*mebibyte/2)
}
