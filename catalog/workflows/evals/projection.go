package evals

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
)

var errNoRecord = errors.New("no such record")

// missingRecordAttempts is how long an ending waits for the run's record to become searchable.
const missingRecordAttempts = 4

func (e *evaluation) runRecords() solr.Records    { return e.p.Solr.Records("eval_runs") }
func (e *evaluation) launchRecords() solr.Records { return e.p.Solr.Records("eval_launches") }

// latest finds records by a query and reads each again by id, since a query may see them as they were a second ago.
func latest(ctx context.Context, records solr.Records, where solr.Fields) (docs []solr.Doc, err error) {
	found, err := records.Find(ctx, solr.Query{Where: where})
	for _, doc := range found {
		current, err := records.Get(ctx, doc.ID)
		if err != nil {
			return nil, err
		}
		docs = append(docs, current...)
	}
	return docs, err
}

// revise updates one of ai-agents' records on condition that it is still as change saw it. With no fields, change
// leaves it alone. It returns the record as it was.
func revise(ctx context.Context, records solr.Records, uid string, change func(solr.Doc) (solr.Fields, error)) (solr.Doc, error) {
	for {
		docs, err := latest(ctx, records, solr.Fields{"uid": uid})
		if err != nil {
			return solr.Doc{}, err
		}
		if len(docs) == 0 {
			return solr.Doc{}, fmt.Errorf("%w: Solr's %s has no %s whose %s is %s", errNoRecord, records.Collection, records.Type, records.Fields["uid"], uid)
		}
		fields, err := change(docs[0])
		if err != nil || len(fields) == 0 {
			return docs[0], err
		}
		fields["updated_at"] = time.Now()
		if docs[0].String("started_at") == "" {
			fields["started_at"] = time.Now()
		}
		if _, err = records.Update(ctx, docs[0].ID, fields, docs[0].Version); !errors.Is(err, solr.ErrConflict) {
			return docs[0], err
		}
	}
}

// publish writes an open run's status and progress, and brings its launch up to date.
func (e *evaluation) publish(ctx context.Context, status string, progress Progress) error {
	_, err := revise(ctx, e.runRecords(), e.RunUID, func(run solr.Doc) (solr.Fields, error) {
		switch stored := run.String("status"); {
		case stored == statusCancelled:
			return nil, catalog.Refusal(catalog.CodeCancelled, "run %s was cancelled in ai-agents", e.RunUID)
		case !active(stored):
			return nil, catalog.Refusal(CodeAlreadyEnded, "run %s is already %s", e.RunUID, stored)
		default:
			return solr.Fields{"status": status, "progress": asJSON(progress), "cost_credits": progress.Cost}, nil
		}
	})
	if err == nil {
		_, err = e.refreshLaunch(ctx)
	}
	return err
}

// followProgress publishes the tasks' progress as it changes. The context it returns ends if the run's record says it is over.
func (e *evaluation) followProgress(ctx context.Context, b *taskQueue) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var publisher sync.WaitGroup
	publisher.Go(func() {
		var published Progress
		for rest.Sleep(ctx, e.p.Settings.Tick) == nil {
			progress := b.progress()
			if progress == published {
				continue
			}
			if err := e.publish(ctx, statusRunning, progress); err == nil {
				published = progress
			} else if catalog.IsFinal(err) {
				cancel(err)
			}
		}
	})
	return ctx, func() {
		cancel(nil)
		publisher.Wait()
	}
}

// endedLaunch is a launch that has just moved to a terminal status, and its runs.
type endedLaunch struct {
	record solr.Doc
	runs   []solr.Doc
}

// refreshLaunch recomputes the launch from its runs. Of the runs that end together, one alone is told that it ended it.
func (e *evaluation) refreshLaunch(ctx context.Context) (*endedLaunch, error) {
	if e.LaunchUID == "" {
		return nil, nil
	}
	var (
		runs  []solr.Doc
		ended bool
	)
	launch, err := revise(ctx, e.launchRecords(), e.LaunchUID, func(launch solr.Doc) (fields solr.Fields, err error) {
		// Read after the launch, so that a write from stale runs meets a newer launch and is done again.
		if runs, err = latest(ctx, e.runRecords(), solr.Fields{"launch_uid": e.LaunchUID}); err != nil || len(runs) == 0 {
			return nil, err
		}
		was := launch.String("status")
		status, reason, progress := launchStanding(runs)
		if was == statusCancelled {
			status, reason = was, nil // cancelled as a whole in ai-agents, whatever its runs are still doing
		}
		ended = active(was) && !active(status) && status != statusBlocked
		fields = solr.Fields{"status": status, "blocked_reason": reason, "progress": asJSON(progress)}
		if active(status) {
			fields["ended_at"] = nil
		} else if launch.String("ended_at") == "" {
			fields["ended_at"] = time.Now()
		}
		return fields, nil
	})
	if errors.Is(err, errNoRecord) {
		e.Log.Warn("the launch is not updated", "error", err)
		return nil, nil
	}
	if err != nil || !ended {
		return nil, err
	}
	return &endedLaunch{launch, runs}, nil
}

func launchStanding(runs []solr.Doc) (status string, blockedReason any, progress Progress) {
	var statuses []string
	for _, run := range runs {
		statuses, progress = append(statuses, run.String("status")), progress.plus(fromJSON[Progress](run, "progress"))
	}
	if slices.ContainsFunc(statuses, active) {
		if slices.ContainsFunc(statuses, func(s string) bool { return s != statusQueued && s != statusProvisioning }) {
			return statusRunning, nil, progress
		}
		return statusProvisioning, nil, progress
	}
	if i := slices.Index(statuses, statusBlocked); i >= 0 {
		return statusBlocked, runs[i].String("blocked_reason"), progress
	}
	for _, ending := range []string{statusFailed, statusCancelled} {
		if slices.Contains(statuses, ending) {
			return ending, nil, progress
		}
	}
	return statusCompleted, nil, progress
}

// projectRun writes the run's ending and its launch, then tells the person.
func (e *evaluation) projectRun(ctx context.Context) (catalog.Answer, error) {
	defer e.p.Credentials.Forget(e.actor)
	if failure := e.Outcome.Failure; failure != nil && failure.Code == CodeAlreadyEnded {
		return catalog.Done(nil) // the record is another workflow's work
	}
	sum, result, err := e.ending(ctx)
	if err != nil {
		return catalog.Fail(err)
	}
	run, err := revise(ctx, e.runRecords(), e.RunUID, func(run solr.Doc) (solr.Fields, error) { return e.endingFields(run, &result), nil })
	if errors.Is(err, errNoRecord) && e.Attempt >= missingRecordAttempts {
		e.Log.Error("the run's ending is not projected", "error", err)
		return catalog.Done(nil)
	} else if err != nil {
		return catalog.Fail(err)
	}
	e.LaunchUID = cmp.Or(e.LaunchUID, run.String("launch_uid"))
	launch, err := e.refreshLaunch(ctx)
	if err != nil {
		return catalog.Fail(err)
	}
	if launch != nil {
		e.checkReproduction(ctx, *launch)
	}

	// Marked first: after a crash, a notification is better missed than repeated.
	told, err := catalog.StateOf[bool](e.Call)
	if err != nil || told {
		return catalog.Answer{}, err
	}
	if err := e.Save(ctx, true); err != nil {
		return catalog.Fail(err)
	}
	e.measure(ctx, sum, result)
	e.announce(ctx, sum, result)
	return catalog.Done(nil)
}

// ending is how the run came out. A run that stopped early keeps the tasks it graded, and the rest are cancelled.
func (e *evaluation) ending(ctx context.Context) (sum tally, result Result, err error) {
	if sum, err = stepCases.Get(e.Call); err != nil {
		return sum, result, err
	}
	if !stepCases.Answered(e.Call) {
		all, err := e.loadTasks(ctx)
		if err == nil {
			err = e.closeTasks(ctx, all, stopReason{TaskStatus: statusCancelled})
		}
		if err != nil {
			return sum, result, err
		}
		sum = e.tallyOf(all, stopReason{})
	}
	result = e.resultOf(sum)
	if failure := e.Outcome.Failure; failure != nil && failure.Code != CodeInfrastructure {
		result.Status, result.BlockedReason = string(e.Outcome.Status), ""
		result.Summary.FailureCause = &FailureCause{Stage: failure.Step, Type: failure.Code, Message: failure.Message}
	}
	return sum, result, nil
}

func (e *evaluation) endingFields(run solr.Doc, result *Result) solr.Fields {
	stored := run.String("status")
	if stored == statusCancelled {
		result.Status, result.BlockedReason = statusCancelled, ""
	} else if !active(stored) {
		return nil // an ending is final
	}
	// Other writers keep things of their own in the summary.
	summary := fromJSON[map[string]any](run, "summary")
	if summary == nil {
		summary = map[string]any{}
	}
	summary["failure_cause"], summary["notes"] = result.Summary.FailureCause, result.Summary.Notes
	now := time.Now()
	fields := solr.Fields{
		"status": result.Status, "progress": asJSON(result.Progress), "metrics": asJSON(result.Metrics), "summary": asJSON(summary),
		"cost_credits": result.Progress.Cost, "ended_at": now, "blocked_reason": nil,
		"elapsed_ms": max(0, now.Sub(cmp.Or(solr.Value[time.Time](run, "started_at"), now)).Milliseconds()),
	}
	if result.BlockedReason != "" {
		fields["blocked_reason"] = result.BlockedReason
	}
	return fields
}
