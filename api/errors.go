package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
)

const maxDetail = 2 << 10

// refusalOfCode gives each of the library's errors its HTTP status.
var refusalOfCode = map[string]*wire.Refusal{
	durable.ErrNotFound.Code:     wire.ErrNotFound,
	durable.ErrEnded.Code:        wire.ErrConflict,
	durable.ErrConflict.Code:     wire.ErrConflict,
	durable.ErrSignalClosed.Code: wire.ErrConflict,
	durable.ErrTrimmed.Code:      wire.ErrConflict,
	durable.ErrUIDTaken.Code:     wire.ErrConflict,
	durable.ErrTooLarge.Code:     wire.ErrTooLarge,
	durable.ErrInvalid.Code:      wire.ErrInvalid,
	durable.ErrUnavailable.Code:  wire.ErrUnavailable,
}

// AsRefusal turns a *durable.Error into the *wire.Refusal that the API answers it with, and returns any
// other error as it is. So errors.Is(AsRefusal(err), wire.ErrNotFound) holds for every Backend's "not found".
func AsRefusal(err error) error {
	if _, already := errors.AsType[*wire.Refusal](err); already {
		return err
	}
	if failure, ok := errors.AsType[*durable.Error](err); ok && refusalOfCode[failure.Code] != nil {
		return refusalOfCode[failure.Code].Withf("%v", failure)
	}
	return err
}

// within has a refusal of bad input say which object of the body it is about.
func within(field string, err error) error {
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok {
		return refusal.Withf("%s: %s", field, refusal.Detail)
	}
	return err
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
	if refusal, ok := errors.AsType[*wire.Refusal](AsRefusal(err)); ok {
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
