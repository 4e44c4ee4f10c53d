// Package module checks the library as another Go module sees it.
package module

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/internal/pgtest"
)

const module = "github.com/datalayer/datalayer-durable"

func TestMain(m *testing.M) { pgtest.Main(m) }

func run(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), name, args...)
	var complaints strings.Builder
	command.Dir, command.Env, command.Stderr = dir, append(os.Environ(), env...), &complaints
	output, err := command.Output()
	require.NoError(t, err, complaints.String())
	return string(output)
}

func TestTheREADMEsExampleRunsAsPrintedInAnotherModule(t *testing.T) {
	t.Parallel()
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	read := func(name string) []byte {
		text, err := os.ReadFile(filepath.Join(root, name))
		require.NoError(t, err)
		return text
	}
	example := regexp.MustCompile("(?s)```go\n(package main.*?)```\\s+It prints `(.*?)`").FindSubmatch(read("README.md"))
	require.NotNil(t, example)
	dir := t.TempDir()
	for name, text := range map[string][]byte{
		"main.go": example[1],
		"go.sum":  read("go.sum"),
		"go.mod":  []byte("module example.com/refunds\n\ngo 1.26.0\n\nrequire " + module + " v0.0.0\n\nreplace " + module + " => " + root + "\n"),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	run(t, dir, nil, "go", "build", "-mod=mod", "-o", "refunds", ".")

	database := []string{"DATABASE_URL=" + pgtest.Database(t)}
	for range 2 {
		assert.Equal(t, string(example[2])+"\n", run(t, dir, database, filepath.Join(dir, "refunds")))
	}
}
