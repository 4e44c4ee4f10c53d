package platform

import (
	_ "embed"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

//go:embed builder.sh
var builderScript []byte

// Builder is a real program that speaks the builder protocol, and keeps its artifacts as empty files.
type Builder struct {
	Path string
	t    testing.TB
}

// NewBuilder installs a builder in a folder of its own.
func NewBuilder(t testing.TB) Builder {
	b := Builder{Path: filepath.Join(t.TempDir(), "builder"), t: t}
	// A process forked by a parallel test while the file is open would keep it busy.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	require.NoError(t, os.WriteFile(b.Path, builderScript, 0o700))
	return b
}

func (b Builder) file(name string) string { return filepath.Join(filepath.Dir(b.Path), name) }

// Hook runs shell code before an operation. It can read $variant and $artifact, and call `refuse CODE MESSAGE`.
func (b Builder) Hook(operation, code string) {
	require.NoError(b.t, os.WriteFile(b.file("hook-"+operation), []byte(code+"\n"), 0o600))
}

// Requests is the requests for an operation so far, as JSON.
func (b Builder) Requests(operation string) []string {
	content, _ := os.ReadFile(b.file("requests-" + operation)) // there is no file before the first
	return slices.Collect(strings.Lines(string(content)))
}

// Store gives the provider an artifact.
func (b Builder) Store(id string) {
	require.NoError(b.t, os.WriteFile(b.file("artifact-"+id), nil, 0o600))
}

// Lose takes an artifact from the provider.
func (b Builder) Lose(id string) { require.NoError(b.t, os.Remove(b.file("artifact-"+id))) }

// Has reports whether the provider has an artifact.
func (b Builder) Has(id string) bool { return exists(b.file("artifact-" + id)) }
