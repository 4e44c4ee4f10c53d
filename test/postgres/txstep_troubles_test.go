package postgres

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// inTx returns a workflow of one transactional step, whose result is the number of the attempt that committed.
func inTx(step func(ctx context.Context, tx pgx.Tx, input int) error) durable.Handler {
	return flow.Handle(func(ctx durable.Context, input int) (int, error) {
		return durable.TxStep(ctx, "step", func(ctx context.Context, tx pgx.Tx) (int, error) {
			return durable.StepAttempt(ctx), step(ctx, tx, input)
		})
	})
}

func raise(ctx context.Context, tx pgx.Tx, code string) error {
	_, err := tx.Exec(ctx, "DO $$ BEGIN RAISE SQLSTATE '"+code+"'; END $$")
	return err
}

// countingConnects returns a pool like another, and the count of the connections that it has tried to open.
// A client's own pools, made from its configuration, are not counted.
func countingConnects(r *rig.Rig, like *pgxpool.Pool) (*pgxpool.Pool, *atomic.Int64) {
	config, connects := like.Config(), &atomic.Int64{}
	config.ConnConfig.RuntimeParams["application_name"] = "application"
	config.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
		if c.RuntimeParams["application_name"] == "application" {
			connects.Add(1)
		}
		return nil
	}
	pool, err := pgxpool.NewWithConfig(r.Ctx, config)
	require.NoError(r.T, err)
	r.T.Cleanup(pool.Close)
	return pool, connects
}

func TestATxStepKeepsItsRolesIsolationAndOutlivesASignal(t *testing.T) {
	t.Parallel()
	for _, level := range []string{"repeatable read", "serializable"} {
		t.Run(level, func(t *testing.T) {
			r := parallel(t)
			pool, _ := owningRole(r, "default_transaction_isolation = '"+level+"'")
			gate := rig.NewGate()
			workerOn(r, pool, inTx(func(ctx context.Context, tx pgx.Tx, _ int) error {
				var has string
				assert.NoError(t, tx.QueryRow(ctx, "SHOW transaction_isolation").Scan(&has))
				assert.Equal(t, level, has)
				return gate.Pass(ctx)
			}))
			run := rig.Start(r, flow, "run", 0)
			rig.Await(r, gate.Entered)
			require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 1))
			gate.Open()
			assert.Equal(t, 1, rig.Result(r, run))
		})
	}
}

func TestATxStepSpendsAnAttemptOnlyOnAnErrorOfItsOwn(t *testing.T) {
	r := parallel(t)
	passing, own := []string{"40001", "40P01", "25006", "53100", "57014"}, []string{"23505", "42P01", "53400", "55P03", "P0001"}
	var tally rig.Tally
	raising := durable.Workflow[string, int]{Name: "Raising"}
	r.Worker(raising.Handle(func(ctx durable.Context, code string) (int, error) {
		return durable.TxStep(ctx, "step", func(ctx context.Context, tx pgx.Tx) (int, error) {
			switch {
			case tally.Add(code) > 7:
				return durable.StepAttempt(ctx), nil
			case code == "too slow":
				_, err := tx.Exec(ctx, "SET LOCAL statement_timeout = 10; SELECT pg_sleep(60)")
				return 0, err
			}
			return 0, fmt.Errorf("posting: %w", raise(ctx, tx, code))
		})
	}))
	for _, code := range passing {
		assert.Equal(t, 1, rig.Result(r, rig.Start(r, raising, code, code)), code)
	}
	for _, code := range append(own, "too slow") {
		rig.Failure(r, rig.Start(r, raising, code, code), durable.ErrFailed)
		assert.Equal(t, 1, tally.Get(code), code)
	}
}

func TestATxStepWaitsOutAReadOnlyDatabase(t *testing.T) {
	r := parallel(t)
	roles, role := owningRole(r)
	pool, connects := countingConnects(r, roles)
	exec(r, "CREATE TABLE @.ledger (n integer); GRANT ALL ON @.ledger TO PUBLIC")
	workerOn(r, pool, inTx(func(ctx context.Context, tx pgx.Tx, _ int) error {
		_, err := tx.Exec(ctx, "INSERT INTO "+r.Schema+".ledger VALUES (1)")
		return err
	}), child.Handle(double))
	rig.Result(r, rig.Start(r, child, "", 0))

	// A connection made meanwhile stays read-only, like one to a server that has become a standby.
	exec(r, "ALTER ROLE "+role+" SET default_transaction_read_only = on")
	before, run := connects.Load(), rig.Start(r, flow, "run", 0)
	r.Eventually("the step has been refused often", func() bool { return connects.Load() > before+7 || r.Describe("run").Status.Ended() })
	exec(r, "ALTER ROLE "+role+" RESET default_transaction_read_only")
	assert.Equal(t, 1, rig.Result(r, run))
	assert.Equal(t, 1, count(r, "@.ledger"))
}

func TestAHeartbeatLeavesAConnectionThatIsReadOnly(t *testing.T) {
	r := parallel(t)
	pool, role := owningRole(r)
	node := r.Node(durable.Config{}, rig.Through(pool))
	exec(r, "ALTER ROLE "+role+" SET default_transaction_read_only = on")
	require.ErrorContains(t, node.Store.Leave(r.Ctx, "nobody"), "25006")
	exec(r, "ALTER ROLE "+role+" RESET default_transaction_read_only")
	assert.NoError(t, node.Store.Leave(r.Ctx, "nobody"))
}

func TestATxStepThatIsRefusedAConnectionDisturbsNoSibling(t *testing.T) {
	r := parallel(t)
	roles, role := owningRole(r)
	pool, connects := countingConnects(r, roles)
	sibling, start := rig.NewGate(), rig.NewGate()
	workerOn(r, pool, flow.Handle(func(ctx durable.Context, _ int) (int, error) {
		once := durable.Go(ctx, "once", func(ctx durable.Context) (int, error) {
			return 0, durable.Do(ctx, "once", sibling.Pass, durable.AtMostOnce())
		})
		if err := durable.Do(ctx, "start", start.Pass); err != nil {
			return 0, err
		}
		if err := durable.TxDo(ctx, "post", func(context.Context, pgx.Tx) error { sibling.Open(); return nil }); err != nil {
			return 0, err
		}
		return once.Wait(ctx)
	}))
	run := rig.Start(r, flow, "run", 0)
	rig.Await(r, sibling.Entered)
	exec(r, "ALTER ROLE "+role+" CONNECTION LIMIT 0")
	before := connects.Load()
	start.Open()
	r.Eventually("the step has been refused often", func() bool { return connects.Load() > before+3 })
	exec(r, "ALTER ROLE "+role+" CONNECTION LIMIT -1")
	rig.Result(r, run)
}

func TestATxStepThatNeverGetsToCommitGivesUpItsRunAndSpendsNoAttempt(t *testing.T) {
	r := parallel(t)
	r.Worker(inTx(func(ctx context.Context, tx pgx.Tx, _ int) error {
		if count(r, "@.run WHERE epoch > 2") == 1 {
			return nil
		}
		return raise(ctx, tx, "53100")
	}))
	assert.Equal(t, 1, rig.Result(r, rig.Start(r, flow, "", 0)))
}

func TestATxStepThatAlwaysConflictsFailsAnAttemptAndKeepsItsWorker(t *testing.T) {
	r := parallel(t)
	r.Worker(inTx(func(ctx context.Context, tx pgx.Tx, _ int) error { return raise(ctx, tx, "40001") }))
	assert.Contains(t, rig.Failure(r, rig.Start(r, flow, "", 0), durable.ErrFailed).Message, "40001")
}
