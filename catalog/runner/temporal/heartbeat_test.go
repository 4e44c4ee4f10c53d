package temporal_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal"
)

func TestAStepBeatsOnlyAsOftenAsItsTimeoutNeedsAndStillHearsOfACancel(t *testing.T) {
	held := newLatch()
	s := newSite(t, step{Name: "hold", Run: held.run})
	var beats atomic.Int32
	count := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if strings.Contains(method, "RecordActivityTaskHeartbeat") {
			beats.Add(1)
		}
		return invoke(ctx, method, request, reply, conn, options...)
	}
	// No regular beat comes within the test's patience.
	s.worker(temporal.Config{DeadAfter: time.Hour, DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(count)}})
	s.start("run")
	receive(t, held.begun)
	time.Sleep(2500 * time.Millisecond)
	assert.Zero(t, beats.Load())

	require.NoError(t, s.cancel("run"))
	s.until("run", wire.Cancelled)
	assert.EqualValues(t, 1, beats.Load())
}
