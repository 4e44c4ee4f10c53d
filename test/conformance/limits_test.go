package conformance

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// logLines keeps what a client logs.
type logLines struct {
	mu   sync.Mutex
	text strings.Builder
}

func captureLog(config *durable.Config) *logLines {
	log := &logLines{}
	config.Logger = slog.New(slog.NewTextHandler(log, nil))
	return log
}

func (l *logLines) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logLines) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func declaring(limits durable.Limits) durable.Config {
	return limited(durable.Queue{Limits: limits}, flow.Handle(echo))
}

// limitsInForce reads the default queue's limits as an admission does.
func limitsInForce(r *rig.Rig) durable.Limits {
	for {
		lock := &store.QueueLock{Queue: "default"}
		var isLimited bool
		require.NoError(r.T, r.Observer().Runner().Do(r.Ctx, 0, func(t *transition.Txn) (transition.Stage, error) {
			t.Batch.QueueLocks = append(t.Batch.QueueLocks, lock)
			t.ReadFleet()
			return func(t *transition.Txn) (transition.Stage, error) {
				isLimited = t.Fleet.Limits("default")
				return nil, nil
			}, nil
		}))
		if lock.Locked || !isLimited {
			return durable.Limits(lock.Limits)
		}
	}
}

func untilLimits(r *rig.Rig, want durable.Limits) {
	r.T.Helper()
	r.Eventually("the limits change", func() bool { return limitsInForce(r) == want })
}

func TestAWorkerWithoutLimitsIsBoundByAnothers(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		inside, gate := newGauge(), rig.NewGate()
		r.Node(limited(durable.Queue{Limits: durable.Limits{Concurrency: 1}}, waitsAtGate(inside, gate)))
		r.Worker(waitsAtGate(inside, gate)).Stop(r.Ctx)
		other := r.Worker(waitsAtGate(inside, gate))
		require.Equal(t, durable.Limits{Concurrency: 1}, limitsInForce(r))
		var runs []*durable.Run[int]
		for range 10 {
			run, err := tenantJob.Start(r.Ctx, other.Client, "", "")
			require.NoError(t, err)
			runs = append(runs, run)
		}
		gate.Open()
		for _, run := range runs {
			rig.Result(r, run)
		}
		assert.Equal(t, 1, inside.highest("all"))
	})
}

func TestTheStricterLimitsHoldUntilTheirWorkerIsGone(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		strict := r.Node(declaring(durable.Limits{Concurrency: 2, PerKey: 2}))
		own := durable.Limits{Concurrency: 5, PerKey: 1, Rate: 9, Period: time.Second}
		config := declaring(own)
		log := captureLog(&config)
		r.Node(config)
		require.Equal(t, durable.Limits{Concurrency: 2, PerKey: 1, Rate: 9, Period: time.Second}, limitsInForce(r))
		assert.Contains(t, log.String(), "workers disagree on a queue's limits")
		strict.Stop(r.Ctx)
		untilLimits(r, own)
	})
}

func TestLimitsOutlastARestartOfEveryWorker(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		limits := durable.Limits{Concurrency: 1}
		r.Node(declaring(limits)).Stop(r.Ctx)
		firstBack := declaring(durable.Limits{})
		firstBack.Heartbeat, firstBack.DeadAfter = time.Hour, 3*time.Hour
		r.Node(firstBack)
		assert.Equal(t, limits, limitsInForce(r))
	})
}

// A program of schema version 1 has no limits in its heartbeat. It writes or deletes the queue's row as it starts.
func TestLimitsHoldBesideAProgramThatDeclaresNone(t *testing.T) {
	r := postgres(t)
	execute(r, `INSERT INTO durable.datalayer_durable_heartbeat (id, name, version, queues, workflows, draining, dead_after, started_at, last_seen)
		VALUES ('old', 'old', 'v1', '{default}', '{Other}', false, '1 hour', now(), now())`)
	execute(r, `INSERT INTO durable.queue (name, limits) VALUES ('default', '{"concurrency":1}')`)
	own := durable.Limits{Concurrency: 3}
	r.Node(declaring(own))
	require.Equal(t, durable.Limits{Concurrency: 1}, limitsInForce(r))
	execute(r, `DELETE FROM durable.queue`)
	untilLimits(r, own)
}

func TestLimitsAreNotSetInIgnoranceOfAWorker(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		limits := durable.Limits{Concurrency: 1}
		stored, err := r.Node(declaring(limits)).Store.SetLimits(r.Ctx, "default", durabletype.Limits{}, nil)
		require.NoError(t, err)
		assert.False(t, stored)
		assert.Equal(t, limits, limitsInForce(r))
	})
}
