package postgres

import (
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// plainRole returns a pool whose role has no privilege, and the role's name.
func plainRole(r *rig.Rig) (*pgxpool.Pool, string) {
	config := r.Pool.Config()
	config.ConnConfig.User, config.ConnConfig.Password = r.Schema+"_role", "secret"
	role := config.ConnConfig.User
	exec(r, "CREATE ROLE "+role+" LOGIN NOSUPERUSER NOCREATEDB PASSWORD 'secret'")
	pool, err := pgxpool.NewWithConfig(r.Ctx, config)
	require.NoError(r.T, err)
	r.T.Cleanup(func() {
		pool.Close()
		exec(r, "DROP OWNED BY "+role+" CASCADE; DROP ROLE "+role)
	})
	return pool, role
}

// grantUse gives a role the least that a worker needs.
func grantUse(r *rig.Rig, role string) {
	exec(r, "GRANT USAGE ON SCHEMA "+r.Schema+" TO "+role)
	exec(r, "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA "+r.Schema+" TO "+role)
	exec(r, "GRANT USAGE ON ALL SEQUENCES IN SCHEMA "+r.Schema+" TO "+role)
}

func runsAWorkflow(r *rig.Rig, pool *pgxpool.Pool) {
	worker := r.Node(durable.Config{Workflows: []durable.Handler{flow.Handle(double)}}, rig.Through(pool))
	assert.Equal(r.T, 4, rig.Result(r, rig.Start(r, flow, "", 2)))
	_, err := worker.Store.RemoveSilent(r.Ctx, 0)
	assert.NoError(r.T, err)
	_, err = worker.Operations(r.Ctx)
	assert.NoError(r.T, err)
}

func TestManyProcessesMigrateAtOnceAsAPlainRoleThatOwnsTheSchema(t *testing.T) {
	r := parallel(t)
	pool, role := plainRole(r)
	assert.ErrorContains(t, durable.Migrate(r.Ctx, pool, r.Schema), "permission denied")
	exec(r, "CREATE SCHEMA "+r.Schema+" AUTHORIZATION "+role)
	var processes sync.WaitGroup
	for range 8 {
		processes.Go(func() { assert.NoError(t, durable.Migrate(r.Ctx, pool, r.Schema)) })
	}
	processes.Wait()
	assert.Equal(t, 1, count(r, "@.migration WHERE version = 1"))
	runsAWorkflow(r, pool)
}

func TestManyProcessesCreateTheSchemaAtOnce(t *testing.T) {
	r := parallel(t)
	var processes sync.WaitGroup
	for range 8 {
		processes.Go(func() { assert.NoError(t, durable.Migrate(r.Ctx, r.Pool, r.Schema)) })
	}
	processes.Wait()
	assert.Zero(t, count(r, "pg_tables WHERE schemaname = 'public' AND tablename LIKE 'river%'"))
	assert.Zero(t, count(r, "pg_class WHERE relnamespace = $1::regnamespace AND relpersistence <> 'p' AND relname NOT LIKE 'river_leader%'", r.Schema),
		"no table that holds a run is unlogged")
}

func TestAWorkerNeedsNoPrivilegeToChangeAMigratedSchema(t *testing.T) {
	r := parallel(t)
	require.NoError(t, durable.Migrate(r.Ctx, r.Pool, r.Schema))
	pool, role := plainRole(r)
	grantUse(r, role)
	runsAWorkflow(r, pool)
}

func TestAProgramOlderThanTheSchemaRefusesUnlessItIsCompatible(t *testing.T) {
	r := parallel(t)
	require.NoError(t, durable.Migrate(r.Ctx, r.Pool, r.Schema))
	exec(r, "INSERT INTO @.migration (version, compatible_from) VALUES (900, 1)")
	runsAWorkflow(r, r.Pool)

	exec(r, "INSERT INTO @.migration (version, compatible_from) VALUES (901, 901)")
	_, err := durable.New(r.Ctx, r.Pool, durable.Config{Schema: r.Schema})
	assert.ErrorContains(t, err, "the schema is at version 901")
	assert.ErrorContains(t, err, "upgrade")
}

func TestASchemaNameThatIsNotPlainIsRefused(t *testing.T) {
	r := parallel(t)
	for _, name := range []string{"Upper", `a"; DROP SCHEMA public; --`, "1st", "pg_temp"} {
		assert.ErrorIs(t, durable.Migrate(r.Ctx, r.Pool, name), durable.ErrInvalid, name)
	}
}
