package builder

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// script makes a builder of a few lines of shell.
func script(t *testing.T, body string) Program {
	t.Helper()
	path := filepath.Join(t.TempDir(), "builder")
	// A process forked by a parallel test while the file is open would keep it busy.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body), 0o700))
	return Program{Path: path, Timeout: time.Minute}
}

func TestTheRequestGoesInAndTheAnswerAndLogComeOut(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	response, err := script(t, `cat >&2; echo '{"exists":false}'`).Run(t.Context(), Request{Operation: Exists, Variant: "e2b"}, &log)

	require.NoError(t, err)
	assert.False(t, *response.Exists)
	assert.JSONEq(t, `{"protocol":1,"operation":"exists","variant":"e2b"}`, log.String())
}

func TestFailuresNameTheirCause(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ body, code, says string }{
		{`echo '{"error":{"code":"DL_ENV_SCAN_BLOCKED","message":"a finding"}}'; exit 1`, "DL_ENV_SCAN_BLOCKED", "a finding"},
		{`echo '{"error":{"message":"no code"}}'`, CodeBuildFailed, "no code"},
		{`echo 'disk full' >&2; exit 3`, CodeProviderError, "exit status 3: disk full"},
		{`echo '{"artifact":{"immutable_reference":"x"}}'; exit 3`, CodeProviderError, "exit status 3"},
		{`echo building; echo '{}'`, CodeProviderError, "standard error"},
		{`echo '{"artifact":{}}'`, CodeProviderError, "artifact.immutable_reference"},
		{`yes`, CodeProviderError, "8 MiB"},
	} {
		_, err := script(t, c.body).Run(t.Context(), Request{Operation: Build}, io.Discard)
		var failure *Error
		require.ErrorAs(t, err, &failure, c.body)
		assert.Equal(t, c.code, failure.Code, c.body)
		assert.Contains(t, failure.Message, c.says)
	}
}

func TestASlowBuilderTimesOut(t *testing.T) {
	t.Parallel()
	program := script(t, `exec sleep 600`)
	program.Timeout = 50 * time.Millisecond
	_, err := program.Run(t.Context(), Request{Operation: Build}, io.Discard)
	require.ErrorContains(t, err, CodeBuildTimeout)
}

type writerFunc func(string)

func (f writerFunc) Write(p []byte) (int, error) { f(string(p)); return len(p), nil }

func TestCancellingStopsTheBuilderAndItsTools(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("process groups are used on Linux only")
	}
	ctx, cancel := context.WithCancelCause(t.Context())
	cancelled, tool := errors.New("cancelled"), ""
	_, err := script(t, `(trap '' TERM; exec sleep 600) >/dev/null 2>&1 & echo $! >&2; wait`).Run(ctx, Request{Operation: Build},
		writerFunc(func(line string) { tool += strings.TrimSpace(line); cancel(cancelled) }))

	require.ErrorIs(t, err, cancelled)
	require.NotEmpty(t, tool)
	assert.Eventually(t, func() bool {
		status, err := os.ReadFile("/proc/" + tool + "/stat")
		return err != nil || strings.Contains(string(status), ") Z ")
	}, time.Minute, 10*time.Millisecond)
}

func TestSecretsAreRedactedFromTheLogAndTheAnswer(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	_, err := script(t, `cat >&2; printf 'tok' >&2; printf 'en/123\ntoken%%2F123 dG9rZW4vMTIz second-line' >&2
		echo '{"error":{"message":"token/123 was refused"}}'`).Run(t.Context(), Request{
		Operation: Build, Secrets: map[string]string{"a": "token/123"}, Provider: map[string]string{"KEY": "first-line\nsecond-line"},
	}, &log)

	require.ErrorContains(t, err, "[redacted] was refused")
	assert.Contains(t, log.String(), `"secrets":{"a":"[redacted]"},"provider":{"KEY":"[redacted]"}`)
	assert.True(t, strings.HasSuffix(log.String(), "[redacted]\n[redacted] [redacted] [redacted]"), log.String())
}

func TestTheBuilderInheritsNoneOfTheServicesSettings(t *testing.T) {
	t.Setenv("DATALAYER_IAM_API_KEY", "hidden")
	t.Setenv("DBOS_DATABASE_URL", "hidden")
	t.Setenv("PGPASSWORD", "hidden")
	t.Setenv("DATALAYER_BUILDER_ROOT", "shown")
	var log strings.Builder
	_, err := script(t, `echo "$DATALAYER_IAM_API_KEY$DBOS_DATABASE_URL$PGPASSWORD$DATALAYER_BUILDER_ROOT" >&2; echo '{}'`).
		Run(t.Context(), Request{Operation: Delete}, &log)

	require.NoError(t, err)
	assert.Equal(t, "shown\n", log.String())
}

func FuzzASecretNeverReachesTheLog(f *testing.F) {
	f.Add("before ", " after\r\n", 9)
	f.Fuzz(func(t *testing.T, before, after string, split int) {
		const secret = "s3cr3t-value"
		var log strings.Builder
		writer := &lineWriter{out: &log, secrets: newRedactor(Request{Secrets: map[string]string{"a": secret}})}
		said := []byte(before + secret + after)
		split = min(max(split, 0), len(said))
		_, _ = writer.Write(said[:split])
		_, _ = writer.Write(said[split:])
		writer.flush()
		require.NotContains(t, log.String(), secret)
	})
}
