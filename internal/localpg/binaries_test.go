package localpg

import (
	"context"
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

func TestADownloadedServerThatDoesNotRunSaysWhatItNeeds(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "postgres"), []byte("#!/bin/sh\necho 'version GLIBC_2.36 not found' >&2\nexit 1\n"), 0o700))
	assert.Regexp(t, "needs glibc 2.36, .* install PostgreSQL 15 or later: .*GLIBC_2.36 not found", tryDownloaded(t.Context(), dir))

	stopped, stop := context.WithCancel(t.Context())
	stop()
	assert.Equal(t, context.Canceled, tryDownloaded(stopped, dir))
}
