package evals

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
	"github.com/datalayer/datalayer-durable/catalog/workflows/evals/evalset"
	"github.com/datalayer/datalayer-durable/catalog/workflows/evals/grading"
)

// The statuses of runs, launches and tasks.
const (
	statusQueued       = "queued"
	statusWaiting      = "waiting"
	statusProvisioning = "provisioning"
	statusRunning      = "running"
	statusScoring      = "scoring"
	statusCompleted    = "completed"
	statusPassed       = "passed"
	statusFailed       = "failed"
	statusReview       = "review"
	statusBlocked      = "blocked"
	statusCancelled    = "cancelled"
)

// active reports whether work on a run or a task is still to come.
func active(status string) bool {
	return slices.Contains([]string{"", statusQueued, statusWaiting, statusProvisioning, statusRunning, statusScoring}, status)
}

// Statuses lists every status of a launch, a run or a task. Any other would be taken for an ending.
func Statuses() []string {
	return []string{
		statusQueued, statusWaiting, statusProvisioning, statusRunning, statusScoring,
		statusCompleted, statusPassed, statusFailed, statusReview, statusBlocked, statusCancelled,
	}
}

// The stages at which a task fails with no answer.
const (
	stageExecution      = "runtime_execution"
	stageInfrastructure = "infrastructure"
)

const (
	maxLabelBytes = 200
	// solrCalls is how many tasks are read or closed at a time.
	solrCalls = 8
)

// FailureCause is why a task, or a run, produced nothing.
type FailureCause struct {
	Stage         string `json:"stage"`
	Type          string `json:"type,omitempty"`
	Message       string `json:"message"`
	DetailExcerpt string `json:"detail_excerpt,omitempty"`
	ExecutionURL  string `json:"execution_url,omitempty"`
}

// caseLabel is what is known of a case without reading the evalset.
type caseLabel struct {
	ID            string `json:"id"`
	Name          string `json:"name"`
	Category      string `json:"category,omitempty"`
	Difficulty    string `json:"difficulty,omitempty"`
	OwnEvaluators bool   `json:"own_evaluators,omitempty"`
}

func labelOf(c evalset.Case) caseLabel {
	metadata := func(key string) string { return rest.Cut(gjson.GetBytes(c.Metadata, key).String(), maxLabelBytes) }
	return caseLabel{
		ID: c.ID, Name: rest.Cut(c.Name, maxLabelBytes), OwnEvaluators: len(c.Evaluators) > 0,
		Category: metadata("category"), Difficulty: cmp.Or(metadata("difficulty"), metadata("priority")),
	}
}

// task is one case in one run. It goes from running to scoring once it is answered, and then to its ending.
type task struct {
	caseLabel
	version solr.Version
	// inherited marks a task read back from Solr, whose snapshot another worker may have taken.
	inherited bool

	Status             string
	Prompt             string
	StartedAt, EndedAt time.Time
	reply
	Duration time.Duration
	Cost     float64

	Score                                  float64
	Explanation, FailureMode, FailureStage string
	Verdicts                               []grading.Verdict

	RuntimeName, SnapshotUID, NotebookUID string
	ExecutionID, TraceID                  string
}

// reply is what a subject made of a prompt: an answer, or a failure.
type reply struct {
	Output     string
	Trajectory []json.RawMessage
	Usage      grading.Usage
	Failure    *FailureCause
}

func (e *evaluation) taskID(caseID string) string { return e.RunUID + ":" + caseID }

func (e *evaluation) recordID(caseID string) string {
	return e.taskRecords().IDOf(solr.IDParts{"run": e.RunUID, "case": caseID})
}

func (e *evaluation) taskRecords() solr.Records { return e.p.Solr.Records("eval_tasks") }

func (e *evaluation) fieldsOf(t task) solr.Fields {
	fields := solr.Fields{
		"uid": e.taskID(t.ID), "run_uid": e.RunUID, "launch_uid": e.LaunchUID, "experiment_uid": e.ExperimentUID,
		"evalset_uid": e.EvalsetUID, "owner_uid": e.OwnerUID, "case_uid": t.ID, "name": t.Name,
		"category": t.Category, "difficulty": t.Difficulty, "status": t.Status, "prompt": t.Prompt,
		"started_at": t.StartedAt, "ended_at": t.EndedAt, "duration_ms": t.Duration.Milliseconds(), "cost_credits": t.Cost,
		"output": t.Output, "trajectory": asJSON(t.Trajectory), "usage": asJSON(t.Usage), "failure_cause": asJSON(t.Failure),
		"score": t.Score, "passed": t.Status == statusPassed, "explanation": t.Explanation, "verdicts": asJSON(t.Verdicts),
		"failure_mode": t.FailureMode, "failure_stage": t.FailureStage, "runtime_name": t.RuntimeName,
		"sandbox_snapshot_uid": t.SnapshotUID, "notebook_uid": t.NotebookUID, "execution_uid": t.ExecutionID, "trace_uid": t.TraceID,
	}
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == "" || value == time.Time{} })
	return fields
}

func taskOf(label caseLabel, doc solr.Doc) task {
	return task{
		caseLabel: label, version: doc.Version, inherited: true, Status: doc.String("status"), Prompt: doc.String("prompt"),
		StartedAt: solr.Value[time.Time](doc, "started_at"), EndedAt: solr.Value[time.Time](doc, "ended_at"),
		Duration: time.Duration(solr.Value[int64](doc, "duration_ms")) * time.Millisecond,
		Cost:     grading.RoundCredits(solr.Value[float64](doc, "cost_credits")),
		reply: reply{
			Output: doc.String("output"), Trajectory: fromJSON[[]json.RawMessage](doc, "trajectory"),
			Usage: fromJSON[grading.Usage](doc, "usage"), Failure: fromJSON[*FailureCause](doc, "failure_cause"),
		},
		Score: solr.Value[float64](doc, "score"), Explanation: doc.String("explanation"), Verdicts: fromJSON[[]grading.Verdict](doc, "verdicts"),
		FailureMode: doc.String("failure_mode"), FailureStage: doc.String("failure_stage"), RuntimeName: doc.String("runtime_name"),
		SnapshotUID: doc.String("sandbox_snapshot_uid"), NotebookUID: doc.String("notebook_uid"),
		ExecutionID: doc.String("execution_uid"), TraceID: doc.String("trace_uid"),
	}
}

// asJSON is how an object is kept in a text field. Null is kept as no field.
func asJSON(value any) string {
	encoded, _ := json.Marshal(value) // our own records, which always encode
	if string(encoded) == "null" {
		return ""
	}
	return string(encoded)
}

// fromJSON is the zero T for a field that is absent, or that another writer gave another shape.
func fromJSON[T any](doc solr.Doc, field string) (value T) {
	_ = json.Unmarshal([]byte(doc.String(field)), &value)
	return value
}

// loadTasks reads the run's tasks, in the order of its cases.
func (e *evaluation) loadTasks(ctx context.Context) ([]task, error) {
	all := make([]task, len(e.Cases))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(solrCalls)
	for i, label := range e.Cases {
		group.Go(func() error {
			t, err := e.readTask(ctx, label)
			all[i] = t.compact()
			return err
		})
	}
	return all, group.Wait()
}

// compact drops the bulk of a task that will not be written again.
func (t task) compact() task {
	if !active(t.Status) {
		t.Prompt, t.Output, t.Trajectory = "", "", nil
	}
	return t
}

// readTask asks for one id, since Solr may answer several with stale records while it commits.
func (e *evaluation) readTask(ctx context.Context, label caseLabel) (task, error) {
	docs, err := e.taskRecords().Get(ctx, e.recordID(label.ID))
	if len(docs) == 0 {
		return task{caseLabel: label, version: solr.MustNotExist, Status: statusWaiting}, err
	}
	return taskOf(label, docs[0]), nil
}

// saveTask writes t, unless the stored task is further on: then t becomes the stored one. So a task ends once, even
// if a worker that lost the run is still writing. It waits out an outage, since an answer is costly to get again.
func (e *evaluation) saveTask(ctx context.Context, t *task) error {
	for failures := 1; ; failures++ {
		// What is at hand is written even as the step is being stopped.
		err := e.putTask(context.WithoutCancel(ctx), t)
		if err == nil || catalog.IsFinal(err) {
			return err
		}
		e.Log.Warn("a task can't be saved yet", "case_id", t.ID, "error", err)
		if err := rest.Sleep(ctx, catalog.Retry{Delay: e.p.Settings.Tick}.Backoff(failures)); err != nil {
			return err
		}
	}
}

func (e *evaluation) putTask(ctx context.Context, t *task) error {
	for {
		version, err := e.taskRecords().Put(ctx, e.recordID(t.ID), e.fieldsOf(*t), t.version)
		if !errors.Is(err, solr.ErrConflict) {
			t.version = cmp.Or(version, t.version)
			return err
		}
		stored, err := e.readTask(ctx, t.caseLabel)
		if err != nil {
			return err
		}
		if !active(stored.Status) || (stored.Status == statusScoring && t.Status == statusRunning) {
			*t = stored
			return nil
		}
		t.version = stored.version
	}
}
