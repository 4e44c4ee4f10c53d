package builder

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

const (
	maxResponseBytes = 8 << 20

	// stopGrace is how long a builder has to clean up between SIGTERM and SIGKILL.
	stopGrace = 5 * time.Second
)

// Program is a builder on this machine.
type Program struct {
	Path string
	// Timeout bounds one operation.
	Timeout time.Duration
}

// Run asks the program for one operation and copies its log, in whole lines and redacted, to log. Whatever
// goes wrong with the operation is an *Error. When ctx ends, the program is stopped and the error is ctx's cause.
func (p Program) Run(ctx context.Context, request Request, log io.Writer) (Response, error) {
	request.Protocol = Protocol
	input, err := json.Marshal(request)
	if err != nil {
		return Response{}, &Error{CodeSpecInvalid, "the request can't be written as JSON: " + err.Error()}
	}
	bounded, stop := context.WithTimeoutCause(ctx, p.Timeout,
		&Error{CodeBuildTimeout, fmt.Sprintf("%s took longer than %s", request.Operation, p.Timeout)})
	defer stop()

	secrets := newRedactor(request)
	stdout, stderr := &responseBuffer{}, &lineWriter{out: log, secrets: secrets}
	cmd := exec.CommandContext(bounded, p.Path)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(append(input, '\n')), stdout, stderr
	cmd.Env = slices.DeleteFunc(os.Environ(), isServiceSetting)
	cmd.WaitDelay = stopGrace
	exit := runSupervised(cmd)
	stderr.flush()

	if bounded.Err() != nil {
		return Response{}, context.Cause(bounded)
	}
	if stdout.overflowed {
		return Response{}, broken("answered %s with more than %d MiB", request.Operation, maxResponseBytes>>20)
	}
	if errors.Is(exit, exec.ErrWaitDelay) {
		exit = nil // it succeeded, and left behind a process that held its output open
	}
	return readResponse(request.Operation, secrets.Replace(stdout.text.String()), exit, stderr.last)
}

func readResponse(operation Operation, output string, exit error, lastLogLine string) (Response, error) {
	var response Response
	unreadable := json.Unmarshal([]byte(output), &response)
	switch {
	case unreadable == nil && response.Error != nil:
		return Response{}, &Error{cmp.Or(response.Error.Code, CodeBuildFailed), response.Error.Message}
	case exit != nil:
		return Response{}, broken("gave no answer to %s: %s", operation, strings.TrimSuffix(exit.Error()+": "+lastLogLine, ": "))
	case unreadable != nil:
		return Response{}, broken("did not answer %s with one JSON object (logs belong on standard error): %v", operation, unreadable)
	case response.missing(operation) != "":
		return Response{}, broken("answered %s without %s", operation, response.missing(operation))
	default:
		return response, nil
	}
}

// broken blames the builder, not the specification, so the owner may retry the build.
func broken(format string, args ...any) *Error {
	return &Error{CodeProviderError, "the builder " + fmt.Sprintf(format, args...)}
}

// isServiceSetting picks the variables that hold this service's keys and database. A build runs its
// author's code, which must not inherit them.
func isServiceSetting(variable string) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(variable, prefix) }
	return slices.ContainsFunc([]string{"DATALAYER_", "DBOS_", "PG", "OTEL_"}, hasPrefix) && !hasPrefix("DATALAYER_BUILDER_")
}

// responseBuffer refuses to grow past the limit, which closes the builder's standard output.
type responseBuffer struct {
	text       strings.Builder
	overflowed bool
}

func (b *responseBuffer) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > maxResponseBytes {
		b.overflowed = true
		return 0, io.ErrShortWrite
	}
	return b.text.Write(p)
}
