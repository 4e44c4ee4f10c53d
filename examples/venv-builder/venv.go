package main

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog/workflows/environments/builder"
)

//go:embed smoke.py
var smokeScript string

// venv is the folder of one virtual environment.
type venv string

var venvName = regexp.MustCompile(`^venv-[0-9a-f]{24}$`)

// venvFor names the folder after the build, so that a repeated request finds it.
func venvFor(root string, request builder.Request) venv {
	sum := sha256.Sum256([]byte(request.BuildUID + "\n" + request.LockDigest))
	return venv(filepath.Join(root, fmt.Sprintf("venv-%x", sum[:12])))
}

// venvOf accepts only a name that venvFor could have made, so that nothing outside root is ever deleted.
func venvOf(root string, artifact *builder.Artifact) (venv, error) {
	if artifact == nil || !venvName.MatchString(artifact.ProviderArtifactID) {
		return "", refusal(builder.CodeCapabilityUnsupported, "this artifact was not made by this builder")
	}
	return venv(filepath.Join(root, artifact.ProviderArtifactID)), nil
}

func (v venv) python() string { return filepath.Join(string(v), "bin", "python") }

// lockFile is written last, so it also marks a finished build.
func (v venv) lockFile() string { return filepath.Join(string(v), "requirements.lock") }

func (v venv) complete() bool {
	_, err := os.Stat(v.lockFile())
	return err == nil
}

func (v venv) build(ctx context.Context, python interpreter, request builder.Request) (*builder.Artifact, error) {
	if !v.complete() {
		if err := v.install(ctx, python, request); err != nil {
			_ = os.RemoveAll(string(v)) // the next attempt clears it anyway
			return nil, err
		}
	}
	size, err := v.size()
	return &builder.Artifact{
		ImmutableReference: fileURL(string(v)) + "@" + request.LockDigest,
		ProviderArtifactID: filepath.Base(string(v)),
		Architecture:       runtime.GOOS + "/" + runtime.GOARCH,
		SizeBytes:          size,
	}, err
}

func (v venv) install(ctx context.Context, python interpreter, request builder.Request) error {
	s, err := readSpec(request.Environment)
	if err != nil {
		return err
	}
	if _, err := python.version(ctx, s); err != nil {
		return err
	}
	if _, log, err := python.run(ctx, "", "-m", "venv", "--clear", "--without-pip", string(v)); err != nil {
		return fmt.Errorf("making the virtual environment: %w: %s", err, lastLine(log))
	}
	pending := v.lockFile() + ".pending"
	if err := os.WriteFile(pending, []byte(request.LockText), 0o644); err != nil {
		return err
	}
	output, log, err := python.run(ctx, "", slices.Concat([]string{"-m", "pip", "--python", v.python()}, s.install(),
		[]string{"--require-hashes", "--no-deps", "--requirement", pending})...)
	fmt.Fprint(os.Stderr, output)
	switch {
	case err == nil:
		return os.Rename(pending, v.lockFile())
	case strings.Contains(log, "DO NOT MATCH THE HASHES"):
		return refusal(builder.CodeBuildFailed, "a package differs from the one that was locked; the log names it")
	default:
		return fmt.Errorf("pip could not install the lock: %w: %s", err, lastLine(log))
	}
}

func (v venv) smokeTest(ctx context.Context, lock string) (*builder.Validation, error) {
	if !v.complete() {
		return nil, refusal(builder.CodeArtifactMissing, "%s holds no finished build", v)
	}
	output, log, err := interpreter(v.python()).run(ctx, lock, "-I", "-c", smokeScript)
	if err != nil {
		return nil, refusal(builder.CodeSmokeTestFailed, "the environment's Python failed: %v: %s", err, lastLine(log))
	}
	var validation builder.Validation
	if err := json.Unmarshal([]byte(lastLine(output)), &validation); err != nil {
		return nil, fmt.Errorf("reading the smoke test's report: %w", err)
	}
	return &validation, nil
}

func (v venv) size() (total int64, err error) {
	err = filepath.WalkDir(string(v), func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			total += info.Size()
		}
		return err
	})
	return total, err
}

func fileURL(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }
