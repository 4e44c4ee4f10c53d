package durabletest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// LoadHistory reads a file that holds the JSON of what [durable.Client.Export] returned.
func LoadHistory(t testing.TB, path string) *durable.History {
	t.Helper()
	var history durable.History
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &history)
	}
	if err != nil {
		t.Fatalf("durabletest: read the history in %s: %v", path, err)
	}
	return &history
}

// Replay rehearses an exported history with the Env's code, exactly as a worker of a new build would. It returns the
// error that the run would stall with or, for a run that has ended, says how the code would now end it otherwise.
//
// No step's function is called. A step that the history lacks answers with its stub, or else with its zero value.
func (e *Env) Replay(history *durable.History) error { return e.replay(history, false) }

// Rehearse is [Env.Replay] that returns the whole verdict, which also says what a run that goes on would add or drop.
func (e *Env) Rehearse(history *durable.History) (durable.Verdict, error) {
	rehearsal, err := e.rehearse(history, false)
	if err != nil {
		return durable.Verdict{}, err
	}
	return rehearsal.Verdict.Verdict, nil
}

// replayAll replays each of the Env's runs under the build that ran it.
func (e *Env) replayAll() error {
	const maxReported = 5
	var faults []error
	for filter := (durable.Filter{}); ; {
		page, err := e.Client.List(context.Background(), filter)
		if err != nil {
			return err
		}
		for _, run := range page.Runs {
			if err := e.replayOwn(run); err != nil && len(faults) < maxReported {
				faults = append(faults, err)
			}
		}
		if filter.Cursor = page.Next; page.Next == "" {
			return errors.Join(faults...)
		}
	}
}

func (e *Env) replayOwn(run durable.Summary) error {
	switch {
	case run.Stalled != nil && errors.Is(run.Stalled.Cause, durable.ErrMismatch):
		return fmt.Errorf("run %s of %s: %w", run.UID, run.Workflow, run.Stalled.Cause)
	case run.Stalled != nil || run.Cancel != nil && run.Cancel.Terminated:
		return nil // It would only stall again, as the test has been able to see.
	}
	history, err := e.Client.Export(context.Background(), run.UID)
	if err != nil || !history.Begun {
		return err
	}
	return e.replay(history, true)
}

func (e *Env) replay(history *durable.History, sameBuild bool) error {
	rehearsal, err := e.rehearse(history, sameBuild)
	switch {
	case err != nil:
		return err
	case rehearsal.Cause != nil:
		err = rehearsal.Cause
	case hasReturned(history):
		err = compareEndings(history, rehearsal)
	}
	if err != nil {
		return fmt.Errorf("run %s of %s: %w", history.UID, history.Workflow, err)
	}
	return nil
}

func (e *Env) rehearse(history *durable.History, sameBuild bool) (*host.Rehearsal, error) {
	switch {
	case history == nil || history.UID == "" || history.Input == "":
		return nil, errors.New("the history did not come from Client.Export")
	case e.bodies[history.Workflow] == nil:
		return nil, fmt.Errorf("run %s is of %s, which is not in Config.Workflows", history.UID, history.Workflow)
	}
	config := &host.Config{Build: "this", Logger: slog.New(slog.DiscardHandler), StepContext: e.Ctx}
	run, answer := history.Run("another"), e.stubOf
	if history.Rehearsed {
		run.Build = store.Rehearsed
	} else if sameBuild {
		run.Build, answer = config.Build, nil
	}
	if hasReturned(history) {
		run.Position = &store.Position{After: math.MaxInt32} // No branch stood anywhere.
	}
	update := &host.Update{Row: run.Row, Now: time.Now(), History: store.History{Records: history.Records, Messages: history.Messages}}
	return exec.Rehearse(context.Background(), config, e.bodies[history.Workflow], run, update, answer), nil
}

// hasReturned reports whether the run's function ended it. The first version failed the runs that would now stall.
func hasReturned(history *durable.History) bool {
	if !history.Status.Ended() || !history.Begun || history.Cancel != nil && history.Cancel.Terminated {
		return false
	}
	failure := failureIn(history.Outcome)
	// A parent may pass on the error of a child that was stopped.
	inherited := slices.ContainsFunc(history.Records, func(record store.Record) bool {
		return record.Message != 0 && strings.Contains(string(record.Failure), failure.Code)
	})
	return inherited || !errors.Is(failure, durable.ErrMismatch) && !errors.Is(failure, durable.ErrQuarantined)
}

func compareEndings(history *durable.History, rehearsal *host.Rehearsal) error {
	ending, was := rehearsal.Ending, describeEnding(history.Status, history.Outcome)
	var is string
	switch {
	case ending == nil && rehearsal.Next != "":
		return fmt.Errorf("it had %.300s, and would now go on to %s, which the history lacks", was, rehearsal.Next)
	case ending == nil:
		return fmt.Errorf("it had %.300s, and now waits for something that the history lacks", was)
	case history.Status == durable.Cancelled:
		return nil // A cancel decides the ending, whatever the function returns.
	case ending.Outcome == nil:
		is = "continued as new"
	case ending.Outcome.Failure != "":
		is = describeEnding(durable.Failed, *ending.Outcome)
	default:
		is = describeEnding(durable.Completed, *ending.Outcome)
	}
	if was != is {
		return fmt.Errorf("it had %.300s, and now has %.300s", was, is)
	}
	return nil
}

// describeEnding is what a replay must repeat of a run's outcome. A panic's stack is no part of it.
func describeEnding(status durable.Status, outcome store.Outcome) string {
	if outcome.Failure == "" {
		return "completed with " + string(outcome.Value)
	}
	failure := failureIn(outcome)
	return fmt.Sprintf("%s with %s (%v)", status, failure.Code, failure)
}

func failureIn(outcome store.Outcome) *durable.Error {
	failure := &durable.Error{Code: durable.ErrFailed.Code}
	_ = json.Unmarshal([]byte(outcome.Failure), failure) // What doesn't decode shows as a bare error.
	return failure
}
