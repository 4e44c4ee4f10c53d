package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/datalayer/datalayer-durable/api/wire"
)

const maxDetail = 2 << 10

// encode returns value as one line of JSON.
func encode(value any) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return line.Bytes(), err
}

func answer(c echo.Context, status int, value any) error {
	body, err := encode(value)
	if err != nil {
		return err
	}
	return c.JSONBlob(status, body)
}

func (s *Server) answerError(err error, c echo.Context) {
	if c.Response().Committed {
		return
	}
	refusal := s.refusalOf(err, c.Request())
	if refusal.Status == http.StatusServiceUnavailable {
		c.Response().Header().Set("Retry-After", "1")
	}
	_ = answer(c, refusal.Status, problem(refusal.Detail)) // It fails only if the caller has gone.
}

// refusalOf logs only what is unexpected: an outage would otherwise log a line for each request.
func (s *Server) refusalOf(err error, r *http.Request) *wire.Refusal {
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok {
		return refusal
	}
	if refusal, ok := libraryRefusal(err); ok {
		return refusal
	}
	if routing, ok := errors.AsType[*echo.HTTPError](err); ok {
		return &wire.Refusal{Status: routing.Code, Detail: fmt.Sprintf(
			"there is no route %s %s; %s/openapi.json lists them", r.Method, r.URL.Path, wire.Prefix)}
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return &wire.Refusal{Status: http.StatusServiceUnavailable,
			Detail: "the engine did not answer in time; the request may have taken effect"}
	}
	s.cfg.Logger.ErrorContext(r.Context(), "request failed", "method", r.Method, "path", r.URL.Path, "error", err)
	return &wire.Refusal{Status: http.StatusInternalServerError, Detail: "internal error; the server's log has the cause"}
}

// statusMark is what Datalayer's client searches an error's text for, body
// included. A uid that held it would pass one refusal off as another.
var statusMark = regexp.MustCompile(`status=(\d)`)

func problem(detail string) wire.Problem {
	if len(detail) > maxDetail {
		detail = strings.ToValidUTF8(detail[:maxDetail], "") + "..."
	}
	return wire.Problem{Detail: statusMark.ReplaceAllString(detail, "status $1")}
}

// withStack keeps the panic's value out of errors.As, so that it is always a logged 500.
func withStack(_ echo.Context, err error, stack []byte) error {
	return fmt.Errorf("panic: %v\n%s", err, stack)
}

// orEmpty makes a nil slice encode as [].
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func orJSON(value json.RawMessage, absent string) json.RawMessage {
	if len(value) == 0 {
		return json.RawMessage(absent)
	}
	return value
}
