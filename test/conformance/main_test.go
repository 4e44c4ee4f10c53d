// Package conformance checks the library's promises and features through its public API, on both stores.
package conformance

import (
	"testing"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// Most tests need only these.
var (
	flow  = durable.Workflow[int, int]{Name: "Flow"}
	child = durable.Workflow[int, int]{Name: "Child"}
	ping  = durable.Signal[int]{Name: "ping"}

	errDeclined = &durable.Error{Code: "DECLINED", Message: "declined"}
)

// receivePing is a body that returns the first ping.
func receivePing(ctx durable.Context, _ int) (int, error) { return ping.Receive(ctx, durable.Forever) }

func double(_ durable.Context, n int) (int, error) { return 2 * n, nil }

func oneSlot(workflows ...durable.Handler) durable.Config {
	return durable.Config{Workflows: workflows, Queues: map[string]durable.Queue{"default": {Slots: 1}}}
}
