package temporal_test

import (
	"context"
	"errors"
	"flag"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	sdklog "go.temporal.io/sdk/log"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal"
	"github.com/datalayer/datalayer-durable/test/temporaltest"
)

const recordedHistory = "testdata/history.json"

var record = flag.Bool("record", false, "record "+recordedHistory+" again")

// An adopted run is replayed by newer code. If this fails, the walker or its host now makes other calls for the same
// answers, which would block such runs: guard the change with workflow.GetVersion.
func TestARecordedHistoryStillReplays(t *testing.T) {
	t.Parallel()
	if *record {
		recordHistory(t)
	}
	// The entry has none of the recorded steps, which must not matter.
	engine, err := temporal.New(temporal.Config{
		Settings: temporal.Settings{Address: "127.0.0.1", Namespace: "never-dialled"}, Entries: []*catalog.Entry{workflow(answering("other", nil))},
	})
	require.NoError(t, err)
	defer engine.Stop(t.Context())
	replayer, err := engine.Replayer()
	require.NoError(t, err)
	require.NoError(t, replayer.ReplayWorkflowHistoryFromJSONFile(sdklog.NewStructuredLogger(silent), recordedHistory))
}

// recordHistory takes a run through a retry, a projected wait, a signal, a cancelled step, clean-up and its ending.
func recordHistory(t *testing.T) {
	long := newLatch()
	entry := catalog.Workflow[arguments]{
		Name: name, Queue: queue, Signals: []catalog.AnySignal{decision},
		Project: func(context.Context, *catalog.Call, arguments, catalog.Activity) error { return nil },
		Steps: []step{
			{Name: "ask", Retry: catalog.Retry{Delay: time.Millisecond}, Run: func(_ context.Context, call *catalog.Call, _ arguments) (catalog.Answer, error) {
				switch {
				case call.Woke.Signal != "":
					return catalog.Done(nil)
				case call.Attempt == 1:
					return catalog.Fail(errors.New("not yet"))
				default:
					return catalog.Await(catalog.Wait{Signals: []string{decision.Name}, For: time.Hour, Reason: "asked"})
				}
			}},
			{Name: "long", AtMostOnce: true, Run: long.run},
			{Name: "clean", When: catalog.Always, Run: answering("", nil).Run},
			{Name: "publish", When: catalog.Ending, Run: answering("", nil).Run},
		},
	}.Entry()
	s := siteIn(t, temporaltest.Shared(t).Namespace(t), entry)
	s.worker(temporal.Config{})
	s.start("run")
	s.eventually("it waits for the decision", func() bool { return len(s.describe("run").WaitingOn) == 2 })
	require.NoError(t, s.signal("run", decision.Name, "yes", ""))
	receive(t, long.begun)
	require.NoError(t, s.cancel("run"))
	s.until("run", wire.Cancelled)

	var history historypb.History
	for events := s.Client.GetWorkflowHistory(t.Context(), "run", "", false, 0); events.HasNext(); {
		event, err := events.Next()
		require.NoError(t, err)
		history.Events = append(history.Events, event)
	}
	text, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(&history)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(recordedHistory, text, 0o600))
}
