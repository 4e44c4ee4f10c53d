package evals

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// taskTolerance is how many tasks may land differently in a reproduction: a language model is not deterministic.
const taskTolerance = 1

type counts struct {
	Passed int `json:"passed"`
	Total  int `json:"total_cases"`
}

type scoredRun struct {
	LaunchID     string `json:"launch_id"`
	ExperimentID string `json:"experiment_id"`
	Metrics      counts `json:"metrics"`
}

type publication struct {
	Contents struct {
		Runs     []scoredRun       `json:"runs"`
		Subjects map[string]string `json:"experiment_to_subject"`
	} `json:"contents"`
}

// checkReproduction tells the person when a launch that repeats another came out differently. One that can't
// be checked has not failed.
func (e *evaluation) checkReproduction(ctx context.Context, launch endedLaunch) {
	original := launch.record.String("reproduces_launch_uid")
	if original == "" {
		return
	}
	var repeated []scoredRun
	for _, run := range launch.runs {
		repeated = append(repeated, scoredRun{ExperimentID: run.String("experiment_uid"), Metrics: fromJSON[counts](run, "metrics")})
	}
	var now map[string]counts
	before, err := e.baseline(ctx, original, cmp.Or(e.EvalsetUID, launch.record.String("evalset_uid")))
	if err == nil {
		now, err = e.bySubject(ctx, repeated, nil)
	}
	if err != nil {
		e.Log.Warn("the reproduction is not checked", "reproduces_launch_uid", original, "error", err)
		return
	}
	if found := differences(before, now); len(found) > 0 {
		e.notify(ctx, "reproduction.failed", "warning", rest.Path("/runs/%s", e.LaunchUID),
			cmp.Or(e.EvalsetName, "A benchmark")+" did not reproduce", strings.Join(found, " "))
	}
}

// baseline is the original launch's own runs or, for somebody else's launch, the numbers that were published.
func (e *evaluation) baseline(ctx context.Context, launchUID, evalsetUID string) (map[string]counts, error) {
	runs, err := read[[]scoredRun](ctx, e, "runs", "/launches/%s", launchUID)
	if err == nil {
		return e.bySubject(ctx, runs, nil)
	}
	if !catalog.IsFinal(err) {
		return nil, err
	}
	published, err := read[publication](ctx, e, "publication", "/public/evalsets/%s/publication", evalsetUID)
	if err != nil {
		return nil, err
	}
	runs = slices.DeleteFunc(published.Contents.Runs, func(run scoredRun) bool { return run.LaunchID != launchUID })
	return e.bySubject(ctx, runs, published.Contents.Subjects)
}

// bySubject keys the runs that graded anything by their subject's ref, which is looked up unless it is known.
func (e *evaluation) bySubject(ctx context.Context, runs []scoredRun, known map[string]string) (map[string]counts, error) {
	scores := map[string]counts{}
	for _, run := range runs {
		if run.Metrics.Total == 0 {
			continue
		}
		ref := known[run.ExperimentID]
		if ref == "" {
			experiment, err := read[experimentRecord](ctx, e, "experiment", "/experiments/%s", run.ExperimentID)
			if err != nil {
				return nil, err
			}
			ref = experiment.subject().Ref
		}
		scores[ref] = run.Metrics
	}
	return scores, nil
}

func differences(before, now map[string]counts) (found []string) {
	for _, ref := range slices.Sorted(maps.Keys(before)) {
		was := before[ref]
		switch is, rerun := now[ref]; {
		case !rerun:
			found = append(found, ref+" was not run again.")
		case is.Total != was.Total:
			found = append(found, fmt.Sprintf("%s ran %d tasks, and %d before.", ref, is.Total, was.Total))
		case max(is.Passed-was.Passed, was.Passed-is.Passed) > taskTolerance:
			found = append(found, fmt.Sprintf("%s passed %d tasks, and %d before.", ref, is.Passed, was.Passed))
		}
	}
	return found
}
