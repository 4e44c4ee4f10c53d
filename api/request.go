package api

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/datalayer/datalayer-durable/api/internal/params"
	"github.com/datalayer/datalayer-durable/api/internal/transfer"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/names"
	"github.com/datalayer/datalayer-durable/internal/seconds"
)

// The stated limits of a request.
const (
	// MaxPayload bounds arguments and a signal's payload, in bytes of JSON.
	MaxPayload = durabletype.MaxPayload
	// MaxBody bounds a request's body, in bytes.
	MaxBody = MaxPayload + 1<<20
	// MaxDepth bounds how deeply a body nests objects and arrays.
	MaxDepth = 200
	// MaxName bounds a uid or any other name, in bytes.
	MaxName = durabletype.MaxName
	// MaxReason bounds the reason of a cancel or a repair, in bytes.
	MaxReason = params.MaxReason
	// MaxPage is the most runs that one list returns, whatever its limit.
	MaxPage = durabletype.MaxPage
	// MaxWait bounds how long a describe waits for the run's ending, or an update for its answer.
	MaxWait = 5 * time.Minute
)

// request is an authorised request whose path and query have been read.
type request struct {
	echo.Context
	caller Caller
	origin Origin
	path   map[string]string
	query  url.Values
	// written holds the parameters of the path, and the first value of each in the query, with the space around them.
	written struct{ path, query map[string]string }
	// rawQuery shows which parameters came with no "=".
	rawQuery string
	timeout  time.Duration
	// received and sent are its shares of the server's room for large bodies and for large answers.
	received, sent transfer.Share
	// repeated is set once it has been answered in vain, for lack of room.
	repeated bool
}

var traceparent = regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`)

func newRequest(c echo.Context, caller Caller, timeout time.Duration) (*request, error) {
	r := &request{
		Context: c, caller: caller, timeout: timeout, path: map[string]string{}, query: url.Values{},
		origin: Origin{Caller: caller.Name, Labels: map[string]string{}},
	}
	r.written.path, r.written.query = map[string]string{}, map[string]string{}
	// As W3C Trace Context asks, a malformed header is ignored.
	if parent := strings.ToLower(r.header("traceparent")); traceparent.MatchString(parent) {
		r.origin.Labels[LabelTraceparent] = parent
	}
	for _, name := range c.ParamNames() {
		value, _ := url.PathUnescape(c.Param(name)) // tidyPath escaped it.
		r.path[name], r.written.path[name] = names.Tidy(value), value
		if err := params.RequireName(name, r.path[name]); err != nil && (name != "uid" || !names.MayBeStored(value)) {
			return nil, err
		}
	}
	// URL.Query would drop a malformed filter, and so answer with every run.
	r.rawQuery = c.Request().URL.RawQuery
	query, err := url.ParseQuery(r.rawQuery)
	if err != nil {
		return nil, wire.ErrInvalid.Withf("the query string is malformed: %v", err)
	}
	for name, values := range query {
		for _, value := range values {
			if key := normalise(name); names.Tidy(value) != "" {
				r.query.Add(key, names.Tidy(value))
				r.written.query[key] = cmp.Or(r.written.query[key], value)
			}
		}
	}
	return r, nil
}

func (r *request) uid() string { return r.path["uid"] }

func (r *request) header(name string) string {
	return strings.TrimSpace(r.Request().Header.Get(name))
}

// call returns the context for one call to the backend.
func (r *request) call() (context.Context, context.CancelFunc) {
	return context.WithTimeout(r.Request().Context(), r.timeout)
}

// reply calls the backend and answers with what it returns.
func reply[T any](r *request, ask func(context.Context) (T, error)) error {
	ctx, cancel := r.call()
	defer cancel()
	value, err := ask(ctx)
	if err != nil {
		return err
	}
	return r.answer(http.StatusOK, value)
}

// param returns a query parameter, or "" if there is none.
func (r *request) param(name string) (string, error) {
	values := r.query[name]
	if slices.ContainsFunc(values, func(value string) bool { return value != values[0] }) {
		return "", wire.ErrInvalid.Withf("%s is given twice, with different values", name)
	}
	return r.query.Get(name), params.CheckName(name, r.query.Get(name))
}

// wait returns the time that ?wait= asks for, if it is given.
func (r *request) wait() (wait time.Duration, given bool, err error) {
	text, err := r.param("wait")
	if err != nil || text == "" {
		return 0, false, err
	}
	if wait, err = seconds.Parse(text); err != nil {
		return 0, true, wire.ErrInvalid.Withf("wait: %v", err)
	}
	if wait > MaxWait {
		return 0, true, wire.ErrInvalid.Withf("wait is %v; the limit is %v", wait, MaxWait)
	}
	return wait, true, nil
}

// normalise makes a word that may come in any letter case comparable.
func normalise(text string) string { return strings.ToLower(strings.TrimSpace(text)) }
