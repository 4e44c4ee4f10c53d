package pgtest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestSchemaIsDroppedWithItsTest(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	var schema string
	t.Run("owner", func(t *testing.T) {
		schema = pgtest.Schema(t)
		_, err := pool.Exec(t.Context(), "CREATE SCHEMA "+schema+" CREATE TABLE kept (n int)")
		require.NoError(t, err)
	})
	var exists bool
	require.NoError(t, pool.QueryRow(t.Context(), "SELECT to_regnamespace($1) IS NOT NULL", schema).Scan(&exists))
	assert.False(t, exists)
}
