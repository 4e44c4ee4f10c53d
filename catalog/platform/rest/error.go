package rest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Codes that a run fails with when a step gives up on an [Error].
const (
	CodeRefused     = "SERVICE_REFUSED"
	CodeUnavailable = "SERVICE_UNAVAILABLE"
)

// Error is a call that did not succeed. It holds no credential, host or query.
type Error struct {
	Service string
	Method  string
	Path    string
	// Status is 0 when no whole answer came. A 2xx here means success:false, or an answer that could not be used.
	Status  int
	Message string
	// Body is the start of the answer.
	Body []byte

	cause      error
	garbled    bool
	retryAfter time.Duration
}

func (e *Error) Error() string {
	if e.Status == 0 {
		return fmt.Sprintf("%s did not answer %s %s: %s", e.Service, e.Method, e.Path, e.Message)
	}
	return fmt.Sprintf("%s answered %s %s with HTTP %d: %s", e.Service, e.Method, e.Path, e.Status, e.Message)
}

func (e *Error) Unwrap() error { return e.cause }

// Final reports whether the service refused, so that asking again cannot help.
func (e *Error) Final() bool {
	switch e.Status {
	case 0, http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests:
		return false
	default:
		return e.Status < 500 && !e.garbled
	}
}

// ErrorCode is the code that a run fails with.
func (e *Error) ErrorCode() string {
	if e.Final() {
		return CodeRefused
	}
	return CodeUnavailable
}

// RetryAfter is the delay that the service asked for, or zero.
func (e *Error) RetryAfter() time.Duration { return e.retryAfter }

// NotHandled reports whether the service certainly did nothing: it was never reached, or turned the call away.
func (e *Error) NotHandled() bool {
	network, ok := errors.AsType[*net.OpError](e.cause)
	return e.Status == http.StatusTooManyRequests || ok && network.Op == "dial"
}

// StatusOf is the HTTP status in err, or 0.
func StatusOf(err error) int {
	if failed, ok := errors.AsType[*Error](err); ok {
		return failed.Status
	}
	return 0
}

// IsNotFound reports whether err is a 404.
func IsNotFound(err error) bool { return StatusOf(err) == http.StatusNotFound }

// withoutURL drops net/http's copy of the URL, which can hold a password.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

const maxMessageBytes = 500

// explanation finds the reason in an answer, wherever the platform's services and Solr put it.
func explanation(body []byte) string {
	var answer map[string]any
	if json.Unmarshal(body, &answer) != nil {
		return Cut(strings.TrimSpace(string(body)), maxMessageBytes)
	}
	var parts []string
	for _, path := range []string{"message", "detail", "error_description", "error.msg", "error.message", "runtime.reason"} {
		var value any = answer
		for key := range strings.SplitSeq(path, ".") {
			object, _ := value.(map[string]any)
			value = object[key]
		}
		if text, ok := value.(string); ok && text != "" {
			parts = append(parts, text)
		} else if encoded, err := json.Marshal(value); err == nil && value != nil && !ok {
			parts = append(parts, string(encoded))
		}
	}
	code, _ := answer["error"].(string)
	return Cut(cmp.Or(strings.Join(parts, ": "), code), maxMessageBytes)
}

// Cut shortens text to at most limit bytes of whole characters.
func Cut(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}

const maxRetryAfter = time.Hour

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseInt(strings.TrimSpace(header), 10, 32); err == nil {
		return min(max(time.Duration(seconds)*time.Second, 0), maxRetryAfter)
	}
	if at, err := http.ParseTime(header); err == nil {
		return min(max(time.Until(at), 0), maxRetryAfter)
	}
	return 0
}
