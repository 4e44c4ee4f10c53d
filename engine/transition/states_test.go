package transition_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/memory"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/recovery"
)

// change stores a running run, applies a change to it, and returns its row.
func change(t *testing.T, live []durabletype.Executor, apply func(*transition.Txn, *transition.Run)) *store.Row {
	s := memory.New()
	for _, x := range live {
		require.NoError(t, s.Beat(t.Context(), x))
	}
	runner, err := transition.NewRunner(t.Context(), s, transition.Options{
		Logger: slog.New(slog.DiscardHandler), NewRouter: recovery.NewRouter, CallTimeout: time.Minute, FlushTimeout: time.Minute,
	})
	require.NoError(t, err)
	defer runner.Close()
	row := store.Row{ID: store.NewID(), UID: "run", Workflow: "Flow", Queue: "default", Status: durabletype.Running, Epoch: 1, Version: "v1"}
	require.NoError(t, runner.Do(t.Context(), 0, func(t *transition.Txn) (transition.Stage, error) {
		t.Insert(&store.Insert{Run: store.Run{Row: row}})
		return nil, nil
	}))
	_, err = runner.ChangeAll(t.Context(), []store.ID{row.ID}, transition.Change{Apply: apply})
	require.NoError(t, err)
	run, err := runner.Lookup(t.Context(), nil, store.Lookup{Ref: store.Ref{ID: row.ID}})
	require.NoError(t, err)
	return &run.Row
}

func TestOnlyAMessageThatARunWaitsForWakesIt(t *testing.T) {
	for topic, want := range map[string]durabletype.Status{"signal:ping": durabletype.Queued, "signal:other": durabletype.Waiting} {
		run := change(t, nil, func(t *transition.Txn, r *transition.Run) {
			t.Park(r, []string{"signal:ping"}, false, time.Time{})
			t.Deliver(r, store.Message{Topic: topic})
		})
		assert.Equal(t, want, run.Status)
		assert.EqualValues(t, 2, run.Epoch, "leaving Running fences its owner")
	}
}

func TestAnAcceptedCancelDecidesTheEnding(t *testing.T) {
	run := change(t, nil, func(t *transition.Txn, r *transition.Run) {
		t.Cancel(r, durabletype.Cancellation{})
		t.End(r, store.Outcome{Value: "1"})
	})
	assert.Equal(t, durabletype.Cancelled, run.Status)
}

func TestAStalledRunIsOfferedOnlyToABuildThatHasNotTriedItAndNeverIfQuarantined(t *testing.T) {
	worker := func(build string) durabletype.Executor {
		return durabletype.Executor{ID: build, Version: build, Build: build, Workflows: []string{"Flow"}, Queues: []string{"default"}, DeadAfter: time.Hour}
	}
	stall := func(quarantined bool, live ...durabletype.Executor) *store.Row {
		return change(t, live, func(t *transition.Txn, r *transition.Run) {
			t.Stall(r, store.Stall{Quarantined: quarantined}, durabletype.ErrPanic, "bad")
			t.Deliver(r, store.Message{Topic: "signal:ping"})
		})
	}
	assert.Equal(t, store.Stalled, stall(false, worker("bad")).Status)
	assert.Equal(t, store.Route("Flow", "good"), stall(false, worker("bad"), worker("good")).Route)
	assert.Equal(t, store.Stalled, stall(true, worker("good")).Status)
}
