package localpg

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnInstalledServerThatIsTooOldIsPassedOver(t *testing.T) {
	install := func(version string) string {
		dir, err := filepath.EvalSymlinks(t.TempDir())
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, "postgres"), []byte("#!/bin/sh\necho 'postgres (PostgreSQL) "+version+"'\n"), 0o700))
		return dir
	}
	t.Setenv("PATH", install("14.13 (Ubuntu 14.13-0ubuntu0.22.04.1)"))
	newer, globs := install("19beta1"), installGlobs
	installGlobs = []string{filepath.Join(newer, "postgres")}
	defer func() { installGlobs = globs }()

	found, err := findBinaries(t.Context(), "", nil)
	require.NoError(t, err)
	assert.Equal(t, newer, found)
}
