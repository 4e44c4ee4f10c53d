package migrate

import (
	"fmt"
	"io/fs"
	"testing"
	"testing/fstest"

	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// newerRiver has one more migration than ours, which fails.
type newerRiver struct {
	*riverpgxv5.Driver
	t *testing.T
}

func (d newerRiver) GetMigrationFS(line string) fs.FS {
	ours, files := d.Driver.GetMigrationFS(line), fstest.MapFS{}
	names, err := fs.Glob(ours, "migration/main/*.sql")
	require.NoError(d.t, err)
	for _, name := range names {
		text, err := fs.ReadFile(ours, name)
		require.NoError(d.t, err)
		files[name] = &fstest.MapFile{Data: text}
	}
	for _, direction := range []string{"up", "down"} {
		files[fmt.Sprintf("migration/main/%03d_untested.%s.sql", len(names)/2+1, direction)] = &fstest.MapFile{Data: []byte("SELECT 1/0")}
	}
	return files
}

func TestANewerRiversMigrationsAreNeitherAppliedNorMissed(t *testing.T) {
	s, pool := pgtest.Schema(t), pgtest.Pool(t)
	_, err := pool.Exec(t.Context(), "CREATE SCHEMA "+s)
	require.NoError(t, err)
	newer, err := NewRiverMigrator(newerRiver{riverpgxv5.New(pool), t}, s)
	require.NoError(t, err)
	require.NoError(t, newer.Migrate(t.Context()))
	upToDate, err := newer.UpToDate(t.Context())
	require.NoError(t, err)
	assert.True(t, upToDate)

	ours, err := NewRiverMigrator(riverpgxv5.New(pool), s)
	require.NoError(t, err)
	result, err := ours.migrator.Validate(t.Context(), nil)
	require.NoError(t, err)
	assert.True(t, result.OK, "riverVersion must be the last migration of the River in go.mod")
}
