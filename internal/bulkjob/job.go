package bulkjob

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/names"
)

const (
	// Pace is the least time from the start of one page to that of the next.
	Pace = time.Second

	atOnce = 16
	// maxTries bounds the calls for a run that get no answer, so that one whose lock is held doesn't stop the rest.
	maxTries  = 3
	maxDetail = 300
)

// Runs is an engine. Any error but a [*durabletype.Error], and ErrUnavailable too, means that a call may have taken effect.
type Runs interface {
	Count(ctx context.Context, filter durabletype.Filter) (int, error)
	List(ctx context.Context, filter durabletype.Filter) (page []Turn, next string, _ error)
	// UID returns the one that a listed run has now. That changes when its own is started again.
	UID(ctx context.Context, turn Turn) (string, error)
	Act(ctx context.Context, turn Turn, call durabletype.BulkCall) error
	// ActedOn reports whether a run records an intervention by a caller.
	ActedOn(ctx context.Context, uid, by string) (bool, error)
}

// Job is a bulk action's whole state. It is stored as JSON.
type Job struct {
	durabletype.Bulk
	// Payload is the signal's. An engine may store it in another form.
	Payload string `json:",omitzero"`
	// Confirmed is the most runs that its caller allowed.
	Confirmed *int `json:",omitzero"`
	// Page has the runs whose turn it is. Cursor leads to the next, unless it was the LastPage.
	Page     []Turn `json:",omitzero"`
	Cursor   string `json:",omitzero"`
	LastPage bool   `json:",omitzero"`
}

// Turn is a run that is yet to be dealt with.
type Turn struct {
	UID, Workflow string
	// ID is the engine's lasting name for the run, if it has one.
	ID [16]byte `json:",omitzero"`
	// Tries counts the calls that got no answer.
	Tries int `json:",omitzero"`
}

// Stop has no further page begun.
func (j *Job) Stop(by string) {
	if j.State == durabletype.BulkRunning {
		j.State, j.StoppedBy = durabletype.BulkStopped, by
	}
}

// Over reports whether nothing is left to do or to count.
func (j *Job) Over() bool { return j.State != durabletype.BulkRunning && len(j.Page) == 0 }

// selection leaves out the runs that started or ended after the job did, and so those that it has retried and that have failed again.
func (j *Job) selection() durabletype.Filter {
	filter := j.Filter
	bound := func(before *time.Time) {
		if before.IsZero() || before.After(j.CreatedAt) {
			*before = j.CreatedAt
		}
	}
	if bound(&filter.CreatedBefore); filter.Statuses[0].Ended() {
		bound(&filter.EndedBefore)
	}
	return filter
}

// Plan lists the next page, unless some of the last is left. Store the job before acting on it.
func (j *Job) Plan(ctx context.Context, runs Runs) error {
	if len(j.Page) > 0 || j.State != durabletype.BulkRunning {
		return nil
	}
	var page []Turn
	filter, next, room := j.selection(), "", j.Rate
	if j.Confirmed != nil {
		room = min(room, *j.Confirmed-j.Done-j.Refused)
	}
	// Its times may leave no span, if they are in the future.
	if filter.Limit, filter.Cursor = max(room, 1), j.Cursor; !j.LastPage && filter.Check() == nil {
		var err error
		if page, next, err = runs.List(ctx, filter); err != nil {
			return err
		}
	}
	if len(page) > 0 && room <= 0 {
		// Older runs can come to match at any time, as all do under Unserved while no worker is alive.
		j.Stop(fmt.Sprintf("its limit, since more runs came to match than the %d confirmed", *j.Confirmed))
	} else {
		j.Page, j.Cursor, j.LastPage = page, next, next == ""
	}
	j.settle()
	return nil
}

func (j *Job) settle() {
	if j.State == durabletype.BulkRunning && j.LastPage && len(j.Page) == 0 {
		j.State = durabletype.BulkCompleted
	}
	if j.Total = max(j.Total, j.Done+j.Refused); j.Over() {
		j.Payload, j.Cursor = "", ""
	}
}

var (
	errNotReached = errors.New("the time ran out before its turn")
	errPassed     = errors.New("it is no longer one of the job's")
)

// Act deals with the page's runs, within a time. Those that it doesn't get to stay in the page.
// fresh says that the page has just been listed, so that no earlier try can have acted on it.
func (j *Job) Act(ctx context.Context, runs Runs, fresh bool, within time.Duration) {
	outcomes, began := make([]error, len(j.Page)), time.Now()
	var calls errgroup.Group
	calls.SetLimit(atOnce)
	for i, turn := range j.Page {
		calls.Go(func() error {
			call, cancel := context.WithTimeout(ctx, within/2)
			defer cancel()
			if outcomes[i] = errNotReached; time.Since(began) < within/2 && ctx.Err() == nil {
				outcomes[i] = j.take(call, runs, turn, fresh)
			}
			return nil
		})
	}
	_ = calls.Wait() // The errors are in outcomes.
	var left []Turn
	for i, turn := range j.Page {
		refusal, answered := errors.AsType[*durabletype.Error](outcomes[i])
		switch err := outcomes[i]; {
		case err == nil:
			j.Done++
		case errors.Is(err, errPassed):
		case answered && refusal.Code != durabletype.ErrUnavailable.Code:
			j.refuse(turn, refusal.Error())
		case errors.Is(err, errNotReached) || ctx.Err() != nil:
			left = append(left, turn)
		case turn.Tries+1 < maxTries:
			turn.Tries++
			left = append(left, turn)
		default:
			j.refuse(turn, "it got no answer, and may have taken effect: "+err.Error())
		}
	}
	j.Page = left
	j.settle()
}

func (j *Job) refuse(turn Turn, detail string) {
	if j.Refused++; len(j.Refusals) < durabletype.MaxBulkRefusals {
		j.Refusals = append(j.Refusals, durabletype.BulkRefusal{UID: turn.UID, Detail: fmt.Sprintf("%.*s", maxDetail, detail)})
	}
}

func (j *Job) take(ctx context.Context, runs Runs, turn Turn, fresh bool) error {
	uid, err := runs.UID(ctx, turn)
	if err != nil {
		return j.unlessErased(err)
	}
	caller := strings.ToValidUTF8(j.By[:min(len(j.By), maxCaller)], "")
	call := durabletype.BulkCall{
		Action: j.Action, UID: uid, Workflow: turn.Workflow, By: strings.TrimSpace(caller + " " + names.InBulk(j.ID)), Reason: j.Reason,
		Signal: j.Signal, Payload: json.RawMessage(j.Payload), IdempotencyKey: fmt.Sprintf("bulk %s %d", j.ID, j.CreatedAt.UnixMicro()),
	}
	if !fresh {
		if wanted, err := j.stillWants(ctx, runs, call); !wanted {
			return err
		}
	}
	return j.unlessErased(runs.Act(ctx, turn, call))
}

// unlessErased takes a run that is gone as deleted, whether by an earlier try or by another.
func (j *Job) unlessErased(err error) error {
	if j.Action == durabletype.BulkDelete && errors.Is(err, durabletype.ErrNotFound) {
		return nil
	}
	return err
}

// stillWants is for a page that is taken up again. It answers false with no error for a run that an earlier try has dealt with.
func (j *Job) stillWants(ctx context.Context, runs Runs, call durabletype.BulkCall) (bool, error) {
	acted, err := runs.ActedOn(ctx, call.UID, call.By)
	switch {
	case acted || err != nil:
		return false, j.unlessErased(err)
	case j.State != durabletype.BulkRunning:
		return false, errPassed
	case j.Action == durabletype.BulkSignal:
		return true, nil // Its key makes a repeat harmless, and a run that has had it may have moved on.
	}
	filter := j.selection()
	filter.UID, filter.Limit = call.UID, 1
	page, _, err := runs.List(ctx, filter)
	if len(page) == 0 {
		return false, cmp.Or(err, errPassed)
	}
	return true, nil
}
