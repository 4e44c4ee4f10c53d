package conformance

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// withLedger returns a rig whose schema has a table for transactional steps to write to.
func withLedger(t *testing.T) *rig.Rig {
	r := postgres(t)
	execute(r, "CREATE TABLE durable.ledger (n integer NOT NULL)")
	return r
}

// post returns a workflow whose one step adds its input to the ledger, and then calls then.
func post(r *rig.Rig, then func(context.Context, pgx.Tx) error, options ...durable.Option) durable.Handler {
	return flow.Handle(func(ctx durable.Context, n int) (int, error) {
		return durable.TxStep(ctx, "post", func(ctx context.Context, tx pgx.Tx) (int, error) {
			if _, err := tx.Exec(ctx, inSchema(r, "INSERT INTO durable.ledger VALUES ($1)"), n); err != nil {
				return 0, err
			}
			return n, then(ctx, tx)
		}, options...)
	})
}

func poolLike(r *rig.Rig, change func(*pgxpool.Config)) rig.Option {
	config := r.Pool.Config()
	change(config)
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	require.NoError(r.T, err)
	r.T.Cleanup(pool.Close)
	return rig.Through(pool)
}

func TestATransactionalStepsFailedAttemptsLeaveNothing(t *testing.T) {
	r := withLedger(t)
	r.Worker(post(r, func(ctx context.Context, tx pgx.Tx) error {
		switch durable.StepAttempt(ctx) {
		case 1:
			return errDeclined
		case 2:
			err := tx.Commit(ctx)
			assert.ErrorIs(t, err, durable.ErrMisuse)
			return err
		case 3:
			_, _ = tx.Exec(ctx, "SELECT 1/0") // An ignored error has still failed the transaction.
		}
		return nil
	}, durable.Retry(durable.RetryPolicy{Delay: time.Millisecond})))
	assert.Equal(t, 5, rig.Result(r, rig.Start(r, flow, "run", 5)))
	assert.Equal(t, 1, count(r, "durable.ledger"))
	assert.Equal(t, 4, r.Describe("run").Steps[0].Attempts)
}

func TestATransactionalStepThatCannotCommitFails(t *testing.T) {
	r := withLedger(t)
	execute(r, "ALTER TABLE durable.ledger ADD UNIQUE (n) DEFERRABLE INITIALLY DEFERRED; INSERT INTO durable.ledger VALUES (0)")
	r.Worker(post(r, func(context.Context, pgx.Tx) error { return nil }))
	assert.Contains(t, rig.Failure(r, rig.Start(r, flow, "", 0), durable.ErrFailed).Message, "duplicate key")
	assert.Equal(t, 1, count(r, "durable.ledger"))
}

func TestATransactionalStepThatPanicsOrIsCancelledRollsBack(t *testing.T) {
	r := withLedger(t)
	gate := rig.NewGate()
	var calls atomic.Int32
	r.Worker(post(r, func(ctx context.Context, _ pgx.Tx) error {
		if calls.Add(1) == 1 {
			panic("boom")
		}
		return gate.Pass(ctx)
	}))
	rig.Failure(r, rig.Start(r, flow, "", 0), durable.ErrPanic)
	run := rig.Start(r, flow, "run", 0)
	rig.Await(r, gate.Entered)
	require.NoError(t, r.Client().Cancel(r.Ctx, "run", ""))
	rig.Failure(r, run, durable.ErrCancelled)
	assert.Zero(t, count(r, "durable.ledger"))
	assert.Zero(t, r.Pool.Stat().AcquiredConns())
}

func TestATransactionalStepOfAWorkerTakenForDeadCommitsNothing(t *testing.T) {
	r := withLedger(t)
	gate := rig.NewGate()
	frozen := r.Worker(post(r, func(context.Context, pgx.Tx) error { return gate.Pass(r.Ctx) }))
	run := rig.Start(r, flow, "", 1)
	rig.Await(r, gate.Entered)
	frozen.CutOff(true)
	frozen.DeclareDead()
	r.Worker(post(r, func(context.Context, pgx.Tx) error { return nil }))
	rig.Result(r, run)

	gate.Open()
	r.Eventually("the thawed step has ended its transaction", func() bool { return r.Pool.Stat().AcquiredConns() == 0 })
	assert.Equal(t, 1, count(r, "durable.ledger"))
}

// breakingConn breaks at the first commit after it is armed, having sent it or not.
type breakingConn struct {
	net.Conn
	armed *atomic.Bool
	sends bool
}

func (c breakingConn) Write(message []byte) (int, error) {
	if !strings.HasSuffix(string(message), "commit\x00") || !c.armed.CompareAndSwap(true, false) {
		return c.Conn.Write(message)
	}
	if c.sends {
		_, _ = c.Conn.Write(message)
		_, _ = c.Read(make([]byte, 1)) // The server has answered, and the client will never know.
	}
	return 0, errors.Join(net.ErrClosed, c.Close())
}

func TestATransactionalStepTakesEffectOnceWhereverItsConnectionIsLost(t *testing.T) {
	t.Parallel()
	for where, attempts := range map[string]int32{"in the step": 2, "unnoticed by the step": 2, "before the commit": 2, "after the commit": 1} {
		t.Run(where, func(t *testing.T) {
			r := withLedger(t)
			var armed atomic.Bool
			var calls atomic.Int32
			r.Node(handlers(post(r, func(ctx context.Context, tx pgx.Tx) error {
				if calls.Add(1) > 1 {
					return nil
				}
				if strings.HasSuffix(where, "commit") {
					armed.Store(true)
					return nil
				}
				if _, err := tx.Exec(ctx, "SELECT pg_terminate_backend(pg_backend_pid())"); where == "in the step" {
					return err
				}
				return nil
			})), poolLike(r, func(config *pgxpool.Config) {
				config.ConnConfig.AfterNetConnect = func(_ context.Context, _ *pgconn.Config, conn net.Conn) (net.Conn, error) {
					return breakingConn{conn, &armed, where == "after the commit"}, nil
				}
			}))
			assert.Equal(t, 3, rig.Result(r, rig.Start(r, flow, "run", 3)))
			assert.False(t, armed.Load())
			assert.Equal(t, attempts, calls.Load())
			assert.Equal(t, 1, count(r, "durable.ledger"))
			assert.Equal(t, 1, r.Describe("run").Steps[0].Attempts, "an outage spends no attempt")
		})
	}
}

func TestTransactionalStepsTakeEffectOnceThroughCrashes(t *testing.T) {
	r := withLedger(t)
	const runs, steps = 10, 12
	handler := flow.Handle(func(ctx durable.Context, run int) (int, error) {
		for step := range steps {
			if _, err := durable.TxStep(ctx, "post", func(ctx context.Context, tx pgx.Tx) (int, error) {
				_, err := tx.Exec(ctx, inSchema(r, "INSERT INTO durable.ledger SELECT $1 FROM pg_sleep(0.02)"), run*steps+step)
				return 0, err
			}); err != nil {
				return 0, err
			}
		}
		return 0, nil
	})
	var started []*durable.Run[int]
	for i := range runs {
		started = append(started, rig.Start(r, flow, "", i))
	}
	for crash := 1; crash <= 2; crash++ {
		worker := r.Worker(handler)
		r.Eventually("more is posted", func() bool { return count(r, "durable.ledger") >= crash*runs*steps/3 })
		worker.Crash()
	}
	r.Worker(handler)
	for _, run := range started {
		rig.Result(r, run)
	}
	assert.Equal(t, runs*steps, count(r, "durable.ledger"))
	assert.Equal(t, runs*steps, count(r, "(SELECT DISTINCT n FROM durable.ledger) AS posted"))
}

func TestAPoolOfFourUnderAHundredTransactionalStepsStarvesNoHeartbeat(t *testing.T) {
	r := withLedger(t)
	gate := rig.NewGate()
	r.Node(handlers(post(r, func(ctx context.Context, _ pgx.Tx) error { return gate.Pass(ctx) })),
		poolLike(r, func(config *pgxpool.Config) { config.MaxConns = 4 }))
	for i := range 100 {
		rig.Start(r, flow, fmt.Sprint(i), i)
	}
	r.Eventually("all are running", func() bool { return len(gate.Entered) == 4 && count(r, "durable.run WHERE status = 'running'") == 100 })
	var full time.Time
	require.NoError(t, r.Pool.QueryRow(r.Ctx, "SELECT now()").Scan(&full))
	r.Eventually("the worker has beaten since", func() bool {
		return count(r, "durable.datalayer_durable_heartbeat WHERE last_seen > $1", full.Add(300*time.Millisecond)) == 1
	})
	gate.Open()
	r.Eventually("all have completed", func() bool { return count(r, "durable.run WHERE status = 'completed'") == 100 })
	assert.Equal(t, 100, count(r, "durable.ledger"))
}

func TestASignalOrACancelCountsOnlyIfItsTransactionCommits(t *testing.T) {
	r := postgres(t)
	r.Worker(flow.Handle(receivePing))
	signalled, cancelled := rig.Start(r, flow, "signalled", 0), rig.Start(r, flow, "cancelled", 0)
	r.Until("signalled", durable.Waiting)
	r.Until("cancelled", durable.Waiting)
	both := func(n int, outcome error) error {
		return pgx.BeginFunc(r.Ctx, r.Pool, func(tx pgx.Tx) error {
			assert.ErrorIs(t, ping.SendTx(r.Ctx, r.Client(), tx, "nobody", n), durable.ErrNotFound)
			require.NoError(t, ping.SendTx(r.Ctx, r.Client(), tx, "signalled", n))
			require.NoError(t, r.Client().CancelTx(r.Ctx, tx, "cancelled", fmt.Sprint("reason ", n)))
			assert.Empty(t, r.Describe("signalled").Signals)
			assert.Nil(t, r.Describe("cancelled").Cancel)
			return outcome
		})
	}
	require.ErrorIs(t, both(1, errDeclined), errDeclined)
	require.NoError(t, both(2, nil))
	assert.Equal(t, 2, rig.Result(r, signalled))
	assert.Equal(t, "reason 2", rig.Failure(r, cancelled, durable.ErrCancelled).Message)
}

func TestATransactionalStepCanSignalAnotherRunExactlyOnce(t *testing.T) {
	r := withLedger(t)
	r.Worker(child.Handle(receivePing), post(r, func(ctx context.Context, tx pgx.Tx) error {
		attempt := durable.StepAttempt(ctx)
		if err := ping.SendTx(ctx, durable.StepClient(ctx), tx, "listener", attempt); err != nil || attempt > 1 {
			return err
		}
		return errDeclined
	}, durable.Retry(durable.RetryPolicy{Delay: time.Millisecond})))
	listener := rig.Start(r, child, "listener", 0)
	rig.Result(r, rig.Start(r, flow, "", 0))
	assert.Equal(t, 2, rig.Result(r, listener))
	assert.Len(t, r.Describe("listener").Signals, 1)
}

func TestTransactionsAreRefusedInMemory(t *testing.T) {
	t.Parallel()
	r := rig.Memory(t)
	r.Worker(post(r, nil, durable.Retry(durable.RetryPolicy{})))
	assert.Contains(t, rig.Failure(r, rig.Start(r, flow, "run", 0), durable.ErrMisuse).Message, "need PostgreSQL")
	assert.ErrorIs(t, ping.SendTx(r.Ctx, r.Client(), nil, "run", 0), durable.ErrMisuse)
}

func TestATransactionalStepDoesNotResumeFromProgressThatWasRolledBack(t *testing.T) {
	r := postgres(t)
	r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
		return durable.TxStep(ctx, "import", func(ctx context.Context, _ pgx.Tx) (int, error) {
			if durable.StepAttempt(ctx) == 1 {
				return 0, errors.Join(durable.Progress[int]{}.Save(ctx, 2), errDeclined)
			}
			return durable.Progress[int]{}.Load(ctx)
		}, durable.Retry(durable.RetryPolicy{Delay: time.Millisecond}))
	}))
	assert.Zero(t, rig.Result(r, rig.Start(r, flow, "run", 0)))
}
