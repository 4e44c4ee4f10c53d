package orchestration

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

const attemptMark = ":attempt-"

// RunUID is the uid of the run for an execution's attempt.
func RunUID(executionID string, attempt int) string {
	if attempt <= 1 {
		return executionID
	}
	return executionID + attemptMark + strconv.Itoa(attempt)
}

func attemptNumber(executionID, runUID string) int {
	suffix, marked := strings.CutPrefix(runUID, executionID+attemptMark)
	if number, err := strconv.Atoi(suffix); marked && err == nil && number > 1 {
		return number
	}
	return 1
}

// RunUIDs returns the uids that the runs of one of the account's executions
// have, newest first, or none if it has no such execution. An attempt is
// recorded just before its run starts, so the first may not exist yet.
func (w *Workflow) RunUIDs(ctx context.Context, accountUID, executionID string) ([]string, error) {
	if !w.platform.Solr.Configured() {
		return nil, nil
	}
	record, err := w.store.Open(ctx, accountUID, executionID)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return runUIDs(record), nil
}

func runUIDs(record *store.Record) []string {
	e := record.Execution()
	var uids []string
	for number := max(e.AttemptCount, 1); number >= 1; number-- {
		uids = append(uids, RunUID(e.ID, number))
	}
	return uids
}

// unlessOver drops the error of signalling or cancelling a run that has ended or never began.
func unlessOver(err error) error {
	if errors.Is(err, durabletype.ErrNotFound) || errors.Is(err, durabletype.ErrEnded) {
		return nil
	}
	return err
}
