package platform

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// Contents runs transfers, queries and attachments. It is called with this service's key.
type Contents struct{ rest.Service }

// ContentsFamily is a kind of work, named as its routes are.
type ContentsFamily string

// The families. An attachment cannot be cancelled.
const (
	Operations  ContentsFamily = "operations"
	Queries     ContentsFamily = "queries"
	Attachments ContentsFamily = "attachments"
)

// Work is the state of an operation, a query or an attachment, in Contents' words.
type Work struct {
	Status                string          `json:"status,omitempty"`
	CancellationRequested bool            `json:"cancellation_requested,omitempty"`
	Result                json.RawMessage `json:"result,omitempty"`
	Rows                  *int64          `json:"rows,omitempty"`
	Bytes                 *int64          `json:"bytes,omitempty"`
	// An operation gives its error in two fields, and the other families in one object.
	ErrorCode    string    `json:"error_code,omitempty"`
	ErrorMessage string    `json:"error_message,omitempty"`
	Error        WorkError `json:"error,omitzero"`
}

// WorkError is why a query or an attachment failed.
type WorkError struct {
	Code    string `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
}

// Usable reports whether Contents has both its URL and its key.
func (c Contents) Usable() bool { return c.Configured() && c.Key != "" }

// Work reads the state of some work.
func (c Contents) Work(ctx context.Context, family ContentsFamily, uid string) (work Work, err error) {
	err = c.Do(ctx, rest.Request{Method: http.MethodGet, Path: rest.Path("/%s/%s", string(family), uid)}, &work)
	return work, unrouted(err)
}

// Cancel asks for an operation or a query to stop, and returns its state if Contents gives it.
func (c Contents) Cancel(ctx context.Context, family ContentsFamily, uid string) (work Work, err error) {
	err = c.Do(ctx, rest.Request{
		Method: http.MethodPost, Path: rest.Path("/%s/%s/cancel", string(family), uid), Repeatable: true,
	}, &work)
	return work, unrouted(err)
}
