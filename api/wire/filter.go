package wire

import (
	"fmt"
	"iter"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Filter selects runs. A zero field selects all.
//
// The tag query names a field's parameter, for the server and the client alike. The other tags make it
// a flag of the command line's list. A new field may be a string, a bool or a [Time], and needs a line in [Filter.Library] and in [FilterOf].
type Filter struct {
	UID       string `query:"task_uid" name:"uid" placeholder:"UID" help:"Only the run with this uid."`
	UIDPrefix string `query:"uid_prefix" name:"prefix" placeholder:"TEXT" help:"Only those whose uid starts with this."`
	Workflow  string `query:"workflow" predictor:"workflow" placeholder:"NAME" help:"Only this workflow's."`
	Queue     string `query:"queue" predictor:"queue" placeholder:"NAME" help:"Only this queue's."`
	Parent    string `query:"parent" placeholder:"UID" help:"Only this run's children."`
	// Statuses may also hold "open" and "ended", which the server spells out for its Backend.
	Statuses []Status `query:"status" name:"status" predictor:"status" placeholder:"STATUS" help:"open, ended, queued, running, waiting, completed, failed or cancelled."`
	Stalled  bool     `query:"stalled" help:"Only stalled runs."`
	// Limit is the size of a page: 50 by default, and at most 1,000. A Backend is given at least 1.
	Limit int `query:"limit" default:"${limit=50}" help:"The most runs to show."`
	// Cursor is an earlier page's NextCursor.
	Cursor string `query:"cursor" placeholder:"CURSOR" help:"Go on from where an earlier list stopped."`

	// Labels are each name:value, split at the first colon. A run must have them all.
	Labels        []string `query:"label" name:"label" sep:"none" placeholder:"NAME:VALUE" help:"Only those with this label. Repeat it for several."`
	Key           string   `query:"key" name:"run-key" placeholder:"KEY" help:"Only those started with this key."`
	Version       string   `query:"version" placeholder:"VERSION" help:"Only those on this application version."`
	ErrorCode     string   `query:"error_code" placeholder:"CODE" help:"Only those that failed, were cancelled or are stalled with this code."`
	Unserved      bool     `query:"unserved" help:"Only the open runs that no live worker could execute."`
	Paused        bool     `query:"paused" help:"Only paused runs."`
	PausedBy      string   `query:"paused_by" placeholder:"ID" help:"Only those that are paused by this bulk action or this caller, and by nobody else."`
	UIDContains   string   `query:"uid_contains" name:"contains" placeholder:"TEXT" help:"Only those whose uid has this in it."`
	CreatedAfter  Time     `query:"created_after" placeholder:"TIME" help:"Only those started at or after this: a time with its zone, a date, or an age such as 90m or 7d."`
	CreatedBefore Time     `query:"created_before" placeholder:"TIME" help:"Only those started before this."`
	EndedAfter    Time     `query:"ended_after" placeholder:"TIME" help:"Only those that ended at or after this."`
	EndedBefore   Time     `query:"ended_before" placeholder:"TIME" help:"Only those that ended before this."`
}

// Library returns the same filter in the library's form.
func (f Filter) Library() durabletype.Filter {
	var labels map[string]string
	for _, label := range f.Labels {
		if labels == nil {
			labels = map[string]string{}
		}
		name, value, _ := strings.Cut(label, ":")
		labels[name] = value
	}
	return durabletype.Filter{
		UID: f.UID, UIDPrefix: f.UIDPrefix, Workflow: f.Workflow, Queue: f.Queue, ParentUID: f.Parent,
		Statuses: f.Statuses, Stalled: f.Stalled, Limit: f.Limit, Cursor: f.Cursor,
		Labels: labels, Key: f.Key, Version: f.Version, ErrorCode: f.ErrorCode, Unserved: f.Unserved, UIDContains: f.UIDContains,
		Paused: f.Paused, PausedBy: f.PausedBy,
		CreatedAfter: f.CreatedAfter.Time, CreatedBefore: f.CreatedBefore.Time, EndedAfter: f.EndedAfter.Time, EndedBefore: f.EndedBefore.Time,
	}
}

// Params yields the name of each query parameter, with a pointer to its field.
func (f *Filter) Params() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		for field, value := range reflect.ValueOf(f).Elem().Fields() {
			if !yield(field.Tag.Get("query"), value.Addr().Interface()) {
				return
			}
		}
	}
}

// Query returns the fields that are set, as query parameters.
func (f Filter) Query() url.Values {
	query := url.Values{}
	for name, field := range f.Params() {
		switch value := reflect.ValueOf(field).Elem(); {
		case value.Kind() == reflect.Slice:
			for _, item := range value.Seq2() {
				query.Add(name, fmt.Sprint(item))
			}
		case !value.IsZero():
			query.Set(name, fmt.Sprint(value))
		}
	}
	return query
}

// CheckSupported returns ErrUnsupported if a parameter is set that is not among those named. A Backend
// that calls it never ignores a filter that is newer than itself.
func (f Filter) CheckSupported(params ...string) error {
	for name := range f.Query() {
		if !slices.Contains(params, name) {
			return ErrUnsupported.Withf("this engine cannot list runs by %s", name)
		}
	}
	return nil
}

type (
	// Counts is how many runs a filter selects, in all and in groups.
	Counts = durabletype.Counts
	// Grouping is what runs are counted by: "status", "workflow", "version" or "error_code". The zero value makes no groups.
	Grouping = durabletype.Grouping
)
