package postgres

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestOrphansAreRecoveredThoughAnotherPartOfTheSweepFails(t *testing.T) {
	r := parallel(t)
	pool, role := owningRole(r)
	gate := rig.NewGate()
	lost := r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) { return 0, durable.Do(ctx, "step", gate.Pass) }))
	run := rig.Start(r, flow, "run", 2)
	rig.Await(r, gate.Entered)

	exec(r, "REVOKE DELETE ON @.datalayer_durable_heartbeat FROM "+role)
	const deadAfter = 2 * time.Second
	survivor := r.Node(durable.Config{DeadAfter: deadAfter, Workflows: []durable.Handler{flow.Handle(func(ctx durable.Context, n int) (int, error) {
		return n, durable.Do(ctx, "step", func(context.Context) error { return nil })
	})}}, rig.Through(pool))
	r.Eventually("the survivor judges others", func() bool {
		return count(r, "@.datalayer_durable_heartbeat WHERE id = $1 AND last_seen > started_at + $2", survivor.ID, 2*deadAfter) == 1
	})
	lost.Crash()
	assert.Equal(t, 2, rig.Result(r, run))
}

func TestRemovingSilentWorkersNeedsNoRightToEndOtherSessions(t *testing.T) {
	r := parallel(t)
	r.Pool = pgtest.PoolAt(t, pgtest.Database(t)) // The right is the whole database's.
	exec(r, "REVOKE EXECUTE ON FUNCTION pg_terminate_backend FROM PUBLIC")
	pool, _ := owningRole(r)
	_, err := r.Node(durable.Config{}, rig.Through(pool)).Store.RemoveSilent(r.Ctx, 0)
	assert.NoError(t, err)
}

func TestADeadWorkersTransactionIsEndedUnderALoginThatSetsItsRole(t *testing.T) {
	r := parallel(t)
	_, owner := owningRole(r)
	config := r.Pool.Config()
	login := owner + "_login"
	config.ConnConfig.User, config.ConnConfig.Password = login, "secret"
	exec(r, "CREATE ROLE "+login+" LOGIN NOINHERIT PASSWORD 'secret' IN ROLE "+owner+"; ALTER ROLE "+login+" SET role = "+owner)
	pool, err := pgxpool.NewWithConfig(r.Ctx, config)
	require.NoError(t, err)
	t.Cleanup(func() { pool.Close(); exec(r, "DROP ROLE "+login) })

	gate := rig.NewGate()
	frozen := workerOn(r, pool, flow.Handle(func(ctx durable.Context, _ int) (int, error) {
		return 0, durable.TxDo(ctx, "step", func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "SELECT pg_current_xact_id()")
			return errors.Join(err, gate.Pass(r.Ctx))
		})
	}))
	defer gate.Open()
	rig.Start(r, flow, "", 0)
	rig.Await(r, gate.Entered)
	frozen.CutOff(true)
	sweeper := r.Node(durable.Config{}, rig.Through(pool))
	r.Eventually("its transaction has ended", func() bool {
		frozen.DeclareDead()
		_, err := sweeper.Store.RemoveSilent(r.Ctx, 0)
		require.NoError(t, err)
		return count(r, "pg_stat_activity WHERE usename = $1 AND backend_xid IS NOT NULL", login) == 0
	})
}
