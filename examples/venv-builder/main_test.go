package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog/workflows/environments/builder"
)

// TestMain lets the test binary stand in for the built program: it is the builder when the marker is set.
func TestMain(m *testing.M) {
	const marker = "DATALAYER_BUILDER_UNDER_TEST"
	if os.Getenv(marker) != "" {
		main()
		return
	}
	root, err := os.MkdirTemp("", "venv-builder")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(root)
	for name, value := range map[string]string{
		marker: "1", "DATALAYER_BUILDER_ROOT": root, "GORACE": "atexit_sleep_ms=0",
		"PIP_CONFIG_FILE": os.DevNull, "PIP_FIND_LINKS": "", "PIP_EXTRA_INDEX_URL": "", "PIP_NO_CACHE_DIR": "1",
	} {
		os.Setenv(name, value)
	}
	m.Run()
}

func ask(t *testing.T, request builder.Request) (builder.Response, error) {
	t.Helper()
	if exec.CommandContext(t.Context(), "python3", "-c", "import importlib.util as u; assert u.find_spec('pip')").Run() != nil {
		t.Skip("needs python3 with pip on PATH")
	}
	return builder.Program{Path: os.Args[0], Timeout: 5 * time.Minute}.Run(t.Context(), request, t.Output())
}

func wheel(t *testing.T, name, version, code, requires string) []byte {
	t.Helper()
	info := name + "-" + version + ".dist-info/"
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for _, file := range [][2]string{
		{name + ".py", code},
		{info + "METADATA", "Metadata-Version: 2.1\nName: " + name + "\nVersion: " + version + "\n" + requires},
		{info + "WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"},
		{info + "RECORD", name + ".py,,\n" + info + "METADATA,,\n" + info + "WHEEL,,\n" + info + "RECORD,,\n"},
	} {
		entry, err := archive.Create(file[0])
		require.NoError(t, err)
		_, err = io.WriteString(entry, file[1])
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	return packed.Bytes()
}

// environment is a specification whose package index is served by the test.
func environment(t *testing.T, dependencies, constraints []string) json.RawMessage {
	t.Helper()
	wheels := map[string][]byte{
		"greeter-1.0-py3-none-any.whl": wheel(t, "greeter", "1.0", "import words\nGREETING = words.HELLO", "Requires-Dist: words\n"),
		"words-1.0-py3-none-any.whl":   wheel(t, "words", "1.0", "HELLO = 'hello'", ""),
		"words-2.0-py3-none-any.whl":   wheel(t, "words", "2.0", "HELLO = 'hi'", ""),
	}
	index := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := filepath.Base(r.URL.Path)
		if content, ok := wheels[name]; ok {
			_, _ = w.Write(content)
			return
		}
		w.Header().Set("Content-Type", "text/html")
		for file, content := range wheels {
			if strings.HasPrefix(file, name+"-") {
				fmt.Fprintf(w, `<a href="/%s#sha256=%x">%s</a>`, file, sha256.Sum256(content), file)
			}
		}
	}))
	t.Cleanup(index.Close)
	document, err := json.Marshal(map[string]any{"spec": map[string]any{"packages": map[string]any{"python": map[string]any{
		"dependencies": dependencies, "constraints": constraints, "indexes": []string{index.URL + "/simple"},
	}}}})
	require.NoError(t, err)
	return document
}

func TestAnEnvironmentIsLockedBuiltSmokeTestedAndDeleted(t *testing.T) {
	t.Parallel()
	request := builder.Request{BuildUID: "b1", LockDigest: "sha256:00", Environment: environment(t, []string{"greeter"}, []string{"words<2"})}
	must := func(operation builder.Operation) builder.Response {
		request.Operation = operation
		response, err := ask(t, request)
		require.NoError(t, err)
		return response
	}

	request.LockText = must(builder.Resolve).Lock.Text
	assert.Regexp(t, `\ngreeter==1.0 --hash=sha256:\w{64}\nwords==1.0 --hash=sha256:\w{64}\n$`, request.LockText)

	request.Artifact = must(builder.Build).Artifact
	assert.Equal(t, request.Artifact, must(builder.Build).Artifact, "a repeated build answers the same artifact")
	assert.FileExists(t, strings.TrimPrefix(must(builder.Attest).Attestation.SBOMRef, "file://"))
	folder := filepath.Join(os.Getenv("DATALAYER_BUILDER_ROOT"), request.Artifact.ProviderArtifactID)
	greeting, err := exec.CommandContext(t.Context(), folder+"/bin/python", "-c", "import greeter; print(greeter.GREETING)").Output()
	require.NoError(t, err)
	assert.Equal(t, "hello\n", string(greeting))

	assert.Equal(t, &builder.Validation{
		Checks:   []builder.Check{{Name: "python starts", Passed: true}, {Name: "import greeter", Passed: true}, {Name: "import words", Passed: true}},
		Packages: map[string]string{"greeter": "1.0", "words": "1.0"},
	}, must(builder.SmokeTest).Validation)

	modules, _ := filepath.Glob(folder + "/lib/*/site-packages/greeter.py")
	require.Len(t, modules, 1)
	require.NoError(t, os.WriteFile(modules[0], []byte("raise OSError('broken')"), 0o600))
	assert.Contains(t, must(builder.SmokeTest).Validation.Checks, builder.Check{Name: "import greeter", Detail: "OSError: broken"})

	assert.True(t, *must(builder.Exists).Exists)
	must(builder.Delete)
	must(builder.Delete)
	assert.False(t, *must(builder.Exists).Exists)
	assert.NoDirExists(t, folder)
}

func TestRefusalsCarryTheirCode(t *testing.T) {
	t.Parallel()
	resolving := func(dependencies ...string) builder.Request {
		return builder.Request{Operation: builder.Resolve, Environment: environment(t, dependencies, nil)}
	}
	for name, c := range map[string]struct {
		request builder.Request
		code    string
	}{
		"unknown package": {resolving("absent"), builder.CodePackageNotFound},
		"conflict":        {resolving("words==1.0", "words==2.0"), builder.CodeResolveConflict},
		"pip option":      {resolving("--pre"), builder.CodeSpecInvalid},
		"changed wheel": {builder.Request{
			Operation: builder.Build, BuildUID: "b2", Environment: environment(t, nil, nil), LockText: "words==1.0 --hash=sha256:" + strings.Repeat("0", 64),
		}, builder.CodeBuildFailed},
		"other Python": {
			builder.Request{Operation: builder.Resolve, Environment: json.RawMessage(`{"spec":{"language":{"version":"3.1"}}}`)}, builder.CodeCapabilityUnsupported,
		},
		"apt package": {
			builder.Request{Operation: builder.Resolve, Environment: json.RawMessage(`{"spec":{"packages":{"system":{"apt":["git"]}}}}`)}, builder.CodeCapabilityUnsupported,
		},
		"another builder's artifact": {
			builder.Request{Operation: builder.Delete, Artifact: &builder.Artifact{ProviderArtifactID: "im-123"}}, builder.CodeCapabilityUnsupported,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := ask(t, c.request)
			require.ErrorContains(t, err, c.code)
		})
	}
}
