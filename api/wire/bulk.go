package wire

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// BulkRequest is the body of a request to act on the runs that a filter selects.
type BulkRequest struct {
	// Action is cancel, terminate, retry, pause, resume, signal or delete.
	Action durabletype.BulkAction `json:"action"`
	// Confirm is the Total of a preview. Without it the request is one, and does nothing.
	Confirm *int `json:"confirm,omitempty"`
	// ID makes the request safe to repeat.
	ID string `json:"id,omitempty"`
	// All must be set for an empty filter.
	All    bool   `json:"all,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Name and Payload are a signal's.
	Name    string          `json:"name,omitempty"`
	Payload json.RawMessage `json:"payload,omitempty"`
	// Rate is the most runs in a second: 100 by default, and at most 1,000.
	Rate int `json:"rate,omitempty"`
}

// Library returns a caller's request in the library's form.
func (r BulkRequest) Library(by string) durabletype.BulkRequest {
	return durabletype.BulkRequest{ID: r.ID, Action: r.Action, All: r.All, Signal: r.Name, Payload: r.Payload, Rate: r.Rate, By: by, Reason: r.Reason}
}

// Bulk is an action on many runs, and how far it has come.
type Bulk struct {
	ID     string                 `json:"id"`
	Action durabletype.BulkAction `json:"action"`
	// Filter is a query string, with only the statuses that the action is for.
	Filter string `json:"filter"`
	Name   string `json:"name,omitempty"`
	Reason string `json:"reason,omitempty"`
	Rate   int    `json:"rate"`
	// State is preview, running, stopped or completed.
	State durabletype.BulkState `json:"state"`
	// Total is how many runs matched at the start. One that no longer does when its turn comes is neither Done nor Refused.
	Total   int `json:"total"`
	Done    int `json:"done"`
	Refused int `json:"refused"`
	// Refusals describes the first 100.
	Refusals    []durabletype.BulkRefusal `json:"refusals"`
	RequestedBy string                    `json:"requested_by"`
	StoppedBy   string                    `json:"stopped_by,omitempty"`
	CreatedAt   time.Time                 `json:"created_at,omitzero"`
	UpdatedAt   time.Time                 `json:"updated_at,omitzero"`
}

// Bulks lists the latest bulk actions, newest first.
type Bulks struct {
	Items []Bulk `json:"items"`
}

// BulkOf returns the library's account of a bulk action in the API's form.
func BulkOf(b durabletype.Bulk) Bulk {
	return Bulk{
		ID: b.ID, Action: b.Action, Filter: FilterOf(b.Filter).Query().Encode(), Name: b.Signal, Reason: b.Reason, Rate: b.Rate, State: b.State,
		Total: b.Total, Done: b.Done, Refused: b.Refused, Refusals: append([]durabletype.BulkRefusal{}, b.Refusals...),
		RequestedBy: b.By, StoppedBy: b.StoppedBy, CreatedAt: b.CreatedAt.UTC(), UpdatedAt: b.UpdatedAt.UTC(),
	}
}

// FilterOf is the reverse of [Filter.Library].
func FilterOf(f durabletype.Filter) Filter {
	var labels []string
	for _, name := range slices.Sorted(maps.Keys(f.Labels)) {
		labels = append(labels, name+":"+f.Labels[name])
	}
	return Filter{
		UID: f.UID, UIDPrefix: f.UIDPrefix, Workflow: f.Workflow, Queue: f.Queue, Parent: f.ParentUID,
		Statuses: f.Statuses, Stalled: f.Stalled, Limit: f.Limit, Cursor: f.Cursor,
		Labels: labels, Key: f.Key, Version: f.Version, ErrorCode: f.ErrorCode, Unserved: f.Unserved, UIDContains: f.UIDContains,
		Paused: f.Paused, PausedBy: f.PausedBy,
		CreatedAfter: At(f.CreatedAfter), CreatedBefore: At(f.CreatedBefore), EndedAfter: At(f.EndedAfter), EndedBefore: At(f.EndedBefore),
	}
}
