package localpg

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	embedded "github.com/fergusstrange/embedded-postgres/v2"
)

const oldestMajor = 15

// installGlobs are where package managers put a server that is not on PATH.
var installGlobs = []string{
	"/usr/lib/postgresql/*/bin/postgres",
	"/usr/pgsql-*/bin/postgres",
	"/opt/homebrew/opt/postgresql*/bin/postgres",
	"/usr/local/opt/postgresql*/bin/postgres",
	"/Applications/Postgres.app/Contents/Versions/*/bin/postgres",
}

var downloadable = map[string]embedded.PostgresVersion{
	"15": embedded.V15, "16": embedded.V16, "17": embedded.V17, "18": embedded.V18,
}

// findBinaries returns a folder of programs of the given major version, or of any that is supported if it is empty.
func findBinaries(ctx context.Context, major string, as *account) (string, error) {
	for _, program := range installed() {
		program, err := filepath.EvalSymlinks(program)
		if err != nil || !as.reaches(filepath.Dir(program)) {
			continue
		}
		if found, err := majorVersion(ctx, program); err == nil && (major == "" && found >= oldestMajor || major == strconv.Itoa(found)) {
			return filepath.Dir(program), nil
		}
	}
	major = cmp.Or(major, "18")
	dir, err := download(ctx, major, as)
	if err != nil {
		return "", fmt.Errorf("PostgreSQL %s is not installed and could not be downloaded; install it and try again: %w", major, err)
	}
	return dir, tryDownloaded(ctx, dir)
}

// tryDownloaded runs the server's program once, since the loader's own error does not say what to do.
func tryDownloaded(ctx context.Context, dir string) error {
	_, err := majorVersion(ctx, filepath.Join(dir, "postgres"))
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("the downloaded PostgreSQL, which on Linux needs glibc 2.36, does not run here; install PostgreSQL %d or later: %w", oldestMajor, err)
	}
	return ctx.Err()
}

// majorVersion reads an answer such as "postgres (PostgreSQL) 15.8" or "postgres (PostgreSQL) 19beta1".
func majorVersion(ctx context.Context, program string) (major int, err error) {
	output, err := exec.CommandContext(ctx, program, "--version").CombinedOutput()
	if err == nil {
		_, version, _ := strings.Cut(string(output), "(PostgreSQL) ")
		_, err = fmt.Sscanf(version, "%d", &major)
	}
	if err != nil {
		return 0, fmt.Errorf("%w: %s", err, output)
	}
	return major, nil
}

// installed lists the server on PATH, then the others, newest first.
func installed() []string {
	var programs []string
	if program, err := exec.LookPath("postgres"); err == nil {
		programs = append(programs, program)
	}
	for _, pattern := range installGlobs {
		matches, _ := filepath.Glob(pattern)
		slices.Reverse(matches)
		programs = append(programs, matches...)
	}
	return programs
}

func download(ctx context.Context, major string, as *account) (string, error) {
	version, ok := downloadable[major]
	if !ok {
		return "", fmt.Errorf("no download of version %s is known", major)
	}
	var provider embedded.DownloadProvider
	if as != nil {
		// Root's own cache is out of the server account's reach.
		provider.CacheDir = "/var/cache/datalayer-durable"
		if err := os.MkdirAll(provider.CacheDir, 0o755); err != nil {
			return "", err
		}
	}
	installation, err := provider.Acquire(ctx, embedded.BinaryRequest{Version: version, GOOS: runtime.GOOS, GOARCH: runtime.GOARCH})
	if err != nil {
		return "", err
	}
	if err := installation.Release(); err != nil {
		return "", err
	}
	return filepath.Join(installation.Dir, "bin"), os.Chmod(filepath.Dir(installation.Dir), 0o755)
}
