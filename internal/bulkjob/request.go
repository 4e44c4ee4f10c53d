// Package bulkjob takes an action on many runs forward, a page at a time. It keeps nothing itself: each engine
// stores the [Job] between calls, and supplies the runs.
package bulkjob

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// maxID and maxCaller keep the caller that is recorded on each run within the limit of a name.
const maxID, maxCaller = 64, 180

var (
	open = []durabletype.Status{durabletype.Queued, durabletype.Running, durabletype.Waiting}

	// statuses are those that each action is for.
	statuses = map[durabletype.BulkAction][]durabletype.Status{
		durabletype.BulkCancel: open, durabletype.BulkTerminate: open, durabletype.BulkPause: open, durabletype.BulkResume: open, durabletype.BulkSignal: open,
		durabletype.BulkRetry: {durabletype.Failed}, durabletype.BulkDelete: {durabletype.Completed, durabletype.Failed, durabletype.Cancelled},
	}
)

// New checks a request, and returns its job as a preview that has yet to be counted.
func New(filter durabletype.Filter, req durabletype.BulkRequest) (Job, error) {
	req.Action, req.ID, req.Signal = durabletype.BulkAction(strings.ToLower(names.Tidy(string(req.Action)))), names.Tidy(req.ID), names.Tidy(req.Signal)
	if err := cmp.Or(checkRequest(req), checkFilter(filter, req.All)); err != nil {
		return Job{}, err
	}
	applies := statuses[req.Action]
	if req.Action == durabletype.BulkRetry && filter.Stalled {
		applies = []durabletype.Status{durabletype.Waiting}
	}
	filter.Paused = filter.Paused || req.Action == durabletype.BulkResume
	asked := filter.Statuses
	filter.Statuses = slices.DeleteFunc(slices.Clone(applies), func(status durabletype.Status) bool { return len(asked) > 0 && !slices.Contains(asked, status) })
	if len(filter.Statuses) == 0 {
		return Job{}, durabletype.ErrInvalid.Withf("%s is for runs that are %v, and the filter selects none of those", req.Action, applies)
	}
	job := Job{Bulk: durabletype.Bulk{
		ID: cmp.Or(req.ID, "bulk-"+strings.ToLower(rand.Text()[:12])), Action: req.Action, Filter: filter, Signal: req.Signal, By: req.By, Reason: req.Reason,
		Rate: cmp.Or(req.Rate, durabletype.DefaultBulkRate), State: durabletype.BulkPreview,
	}}
	if req.Action == durabletype.BulkSignal {
		job.Payload = cmp.Or(string(req.Payload), "null")
	}
	return job, nil
}

func checkRequest(req durabletype.BulkRequest) error {
	isSignal := req.Action == durabletype.BulkSignal
	switch {
	case statuses[req.Action] == nil:
		return durabletype.ErrInvalid.Withf("the action %q is not cancel, terminate, retry, pause, resume, signal or delete", req.Action)
	case req.Rate < 0 || req.Rate > durabletype.MaxBulkRate:
		return durabletype.ErrInvalid.Withf("the rate must be from 1 to %d runs a second", durabletype.MaxBulkRate)
	case len(req.ID) > maxID || strings.Trim(req.ID, ".") == "" && req.ID != "":
		return durabletype.ErrInvalid.Withf("the id must be at most %d bytes, and not only dots", maxID)
	case isSignal && req.Signal == "":
		return durabletype.ErrInvalid.Withf("the signal has no name")
	case !isSignal && (req.Signal != "" || len(req.Payload) > 0):
		return durabletype.ErrInvalid.Withf("a name and a payload are for a signal, and the action is %s", req.Action)
	case len(req.Payload) > durabletype.MaxBulkPayload:
		return durabletype.ErrTooLarge.Withf("the payload is %d bytes of JSON; the limit in bulk is %d", len(req.Payload), durabletype.MaxBulkPayload)
	case len(req.Payload) > 0 && !json.Valid(req.Payload):
		return durabletype.ErrInvalid.Withf("the payload is not JSON")
	}
	return cmp.Or(durabletype.CheckOptionalName("the id", req.ID), durabletype.CheckOptionalName("the signal's name", req.Signal),
		durabletype.CheckOptionalName("the caller", req.By), durabletype.CheckText("the reason", req.Reason))
}

func checkFilter(filter durabletype.Filter, all bool) error {
	if filter.Limit != 0 || filter.Cursor != "" {
		return durabletype.ErrInvalid.Withf("a bulk action takes no limit and no cursor: it acts on every run that the filter selects")
	}
	given := false
	for _, field := range reflect.ValueOf(filter).Fields() {
		switch field.Kind() {
		case reflect.String:
			if field.Len() > 0 && names.Tidy(field.String()) == "" {
				return durabletype.ErrInvalid.Withf("a part of the filter is only space")
			}
			given = given || field.Len() > 0
		case reflect.Slice, reflect.Map:
			given = given || field.Len() > 0
		default:
			given = given || !field.IsZero()
		}
	}
	if !given && !all {
		return durabletype.ErrInvalid.Withf("the filter is empty; to act on every run, ask for all")
	}
	return nil
}

// Count fills in the job's Total.
func (j *Job) Count(ctx context.Context, runs Runs) (err error) {
	j.Total, err = runs.Count(ctx, j.Filter)
	return err
}

// Confirm starts the job, unless more runs match than its caller was shown.
func (j *Job) Confirm(ctx context.Context, runs Runs, shown int) error {
	if err := j.Count(ctx, runs); err != nil {
		return err
	}
	if j.Total > shown {
		return durabletype.ErrConflict.Withf("%d runs match now, which is more than the %d confirmed; nothing was done", j.Total, shown)
	}
	j.State, j.Confirmed = durabletype.BulkRunning, &shown
	return nil
}

// Repeats answers a start whose id is in use.
func (j *Job) Repeats(stored durabletype.Bulk) (durabletype.Bulk, error) {
	if stored.Action != j.Action {
		return durabletype.Bulk{}, durabletype.ErrConflict.Withf("the id %q belongs to a bulk %s", j.ID, stored.Action)
	}
	if !strings.EqualFold(stored.Signal, j.Signal) || !reflect.DeepEqual(outline(stored.Filter), outline(j.Filter)) {
		return durabletype.Bulk{}, durabletype.ErrConflict.Withf("the id %q belongs to a bulk %s with another filter or signal; nothing was done", j.ID, stored.Action)
	}
	return stored, nil
}

// outline leaves out what may differ between two tries of one request: a time that was given as an age, and the
// letter case of the names that are spelt after the runs and workers of the moment.
func outline(filter durabletype.Filter) durabletype.Filter {
	for _, bound := range []*time.Time{&filter.CreatedAfter, &filter.CreatedBefore, &filter.EndedAfter, &filter.EndedBefore} {
		if *bound = bound.UTC(); !bound.IsZero() {
			*bound = time.Unix(0, 0)
		}
	}
	if len(filter.Labels) == 0 {
		filter.Labels = nil
	}
	filter.Workflow, filter.ErrorCode = strings.ToUpper(filter.Workflow), strings.ToUpper(filter.ErrorCode)
	return filter
}

// ErrNotFound is the error for an unknown id.
var ErrNotFound = durabletype.ErrNotFound.Withf("no such bulk action")
