package api

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/datalayer/datalayer-durable/api/internal/transfer"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/internal/fastjson"
)

const (
	// A body is copied several times on its way to the store, so bodies get less room than answers.
	roomForBodies  = 2 * MaxBody
	roomForAnswers = 4 * MaxPayload
	// crowdedTimeout replaces the call timeout for an answer that has no room, and can't be made again.
	crowdedTimeout = 2 * time.Second
)

var errNoRoom = wire.ErrUnavailable.Withf("the server is busy with other large requests; this one had no effect, so send it again")

// droppedAnswer is the size of an answer for which there was no room.
type droppedAnswer int

func (droppedAnswer) Error() string { return "no room for the answer" }

// withinRoom handles a request. To wait for room with an answer in hand would bound nothing, so it is made again after the wait.
func (s *Server) withinRoom(r *request, handle func(*request) error) error {
	r.received, r.sent = s.bodies.Share(), s.answers.Share()
	defer r.received.Release()
	defer r.sent.Release()
	err := handle(r)
	size, dropped := errors.AsType[droppedAnswer](err)
	if !dropped {
		return err
	}
	if r.sent.Await(r.Request().Context(), int(size), r.timeout) != nil {
		return errNoRoom
	}
	r.repeated = true
	return handle(r)
}

// answer sends a value that may be large.
func (r *request) answer(status int, value any) error {
	r.received.Release()
	body, err := fastjson.Line(value)
	switch {
	case err != nil:
		return err
	case len(body) <= transfer.Small:
		return r.JSONBlob(status, body)
	case r.Request().Method == http.MethodGet && !r.repeated && !r.sent.Try(len(body)):
		return droppedAnswer(len(body))
	}
	r.Response().Header().Set(echo.HeaderContentType, echo.MIMEApplicationJSON)
	r.Response().Header().Set(echo.HeaderContentLength, strconv.Itoa(len(body)))
	r.Response().WriteHeader(status)
	return r.send(body)
}

// send writes all or part of an answer, and doesn't wait for ever on a caller that has stopped reading.
func (r *request) send(text []byte) error {
	defer r.sent.Release()
	timeout := r.timeout
	if !r.sent.Try(len(text)) {
		timeout = min(timeout, crowdedTimeout)
	}
	r.Response().Committed = true
	return transfer.Write(r.Response().Writer, text, timeout)
}
