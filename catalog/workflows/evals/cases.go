package evals

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/evals/evalset"
	"github.com/datalayer/datalayer-durable/catalog/workflows/evals/grading"
)

// Why a run is blocked.
const (
	ReasonBudget    = "budget_reached"
	ReasonNoCompute = "no_compute"
)

const (
	// maxAnswerBytes bounds an answer as it is graded and stored.
	maxAnswerBytes = 256 << 10
	cutMark        = "\n[cut at 256 KiB]"
)

// lane takes one task at a time: a slot of the pool, or one of the concurrent calls to a model or a team.
type lane interface {
	// ask puts the task's prompt to the subject. What the subject does wrong is in the reply; an error stops the step.
	ask(ctx context.Context, t *task) (reply, error)
	// retired reports whether the lane can take no more tasks.
	retired() bool
}

// taskQueue is the run's tasks, shared by its lanes.
type taskQueue struct {
	mu     sync.Mutex
	tasks  []task
	next   int // no task before it will be given out
	spent  float64
	budget float64
	halted bool
}

func (b *taskQueue) overBudget() bool {
	return b.budget > 0 && grading.RoundCredits(b.spent) >= b.budget
}

func (b *taskQueue) take() (index int, t task, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ; b.next < len(b.tasks) && !b.halted; b.next++ {
		// A task that a lost worker had begun is finished whatever the budget, as that worker would have.
		if next := b.tasks[b.next]; next.Status == statusWaiting && (!b.overBudget() || !next.StartedAt.IsZero()) {
			b.tasks[b.next].Status = statusRunning
			return b.next, b.tasks[b.next], true
		}
	}
	return 0, task{}, false
}

func (b *taskQueue) update(index int, t task) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spent += t.Cost - b.tasks[index].Cost
	b.tasks[index] = t.compact()
}

// halt lets the tasks under way finish, and gives out no more.
func (b *taskQueue) halt() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.halted = true
}

func (b *taskQueue) progress() Progress {
	b.mu.Lock()
	defer b.mu.Unlock()
	return progressOf(b.tasks)
}

func (e *evaluation) runCases(ctx context.Context) (catalog.Answer, error) {
	launched, err := stepPool.Get(e.Call)
	if err != nil {
		return catalog.Fail(err)
	}
	b := &taskQueue{budget: e.Config.Budget}
	if b.tasks, err = e.loadTasks(ctx); err != nil {
		return catalog.Fail(err)
	}
	for i, t := range b.tasks {
		b.spent += t.Cost
		// A task that a lost worker was in the middle of has no answer, and is asked again.
		if active(t.Status) && t.Status != statusScoring {
			b.tasks[i].Status = statusWaiting
		}
	}
	// How the run ends is saved before the tasks left are closed, since it can't be told from them afterwards.
	stop, err := catalog.StateOf[*stopReason](e.Call)
	if err == nil && stop == nil {
		if stop, err = e.work(ctx, b, launched); err == nil {
			err = e.Save(ctx, stop)
		}
	}
	if err == nil {
		err = e.closeTasks(ctx, b.tasks, *stop)
	}
	if err != nil {
		return catalog.Fail(err)
	}
	return stepCases.Done(e.tallyOf(b.tasks, *stop))
}

// stopReason is why a run took no more tasks, and what becomes of those left. It is zero when none are left.
type stopReason struct {
	TaskStatus    string        `json:"task_status,omitempty"`
	BlockedReason string        `json:"blocked_reason,omitempty"`
	Cause         *FailureCause `json:"cause,omitempty"`
	PoolLost      bool          `json:"pool_lost,omitempty"`
}

// work runs tasks until none is left, or none can be taken.
func (e *evaluation) work(ctx context.Context, b *taskQueue, launched pool) (*stopReason, error) {
	if e.poolSize() > 0 && len(launched.Slots) == 0 {
		return &stopReason{TaskStatus: statusBlocked, BlockedReason: ReasonNoCompute, Cause: &FailureCause{
			Stage: stageInfrastructure, Message: "no sandbox came up: " + launched.Dropped[0],
		}}, nil
	}
	pinned, err := e.pinnedVersion(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.EqualFunc(pinned.Cases, e.Cases, func(c evalset.Case, label caseLabel) bool { return c.ID == label.ID }) {
		return nil, catalog.Refusal(CodeBadDefinition, "the cases of version %d changed during the run", e.EvalsetVersion)
	}
	if err := e.publish(ctx, statusRunning, b.progress()); err != nil {
		return nil, err
	}
	ctx, stop := e.followProgress(ctx, b)
	defer stop()

	// Answers left by a lost worker come first, so that no new task changes a sandbox before its snapshot.
	var answered errgroup.Group
	answered.SetLimit(e.width())
	for i := range pinned.Cases {
		if t := b.tasks[i]; t.Status == statusScoring {
			answered.Go(func() error { return e.finishTask(ctx, b, i, t, pinned.Cases[i]) })
		}
	}
	if err := answered.Wait(); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	if !b.progress().unfinished() {
		return &stopReason{}, nil
	}

	lanes := e.lanes(ctx, launched)
	var working errgroup.Group
	for _, l := range lanes {
		working.Go(func() error { return e.serve(ctx, b, l, pinned.Cases) })
	}
	if err := working.Wait(); err != nil || ctx.Err() != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	switch {
	case b.overBudget() && b.progress().unfinished():
		return &stopReason{TaskStatus: statusBlocked, BlockedReason: ReasonBudget}, nil
	case !slices.ContainsFunc(lanes, func(l lane) bool { return !l.retired() }):
		return &stopReason{TaskStatus: statusFailed, PoolLost: true, Cause: &FailureCause{
			Stage: stageInfrastructure, Type: failureSandboxLost, Message: "every sandbox of the pool went away",
		}}, nil
	default:
		return &stopReason{}, nil
	}
}

func (e *evaluation) lanes(ctx context.Context, launched pool) []lane {
	switch e.Subject.Kind {
	case kindModel:
		return slices.Repeat([]lane{modelLane{e}}, e.width())
	case kindTeam:
		return slices.Repeat([]lane{teamLane{e}}, e.width())
	default:
		var lanes []lane
		for _, s := range launched.Slots {
			lanes = append(lanes, e.newSandboxLane(ctx, s))
		}
		return lanes
	}
}

func (e *evaluation) serve(ctx context.Context, b *taskQueue, l lane, cases []evalset.Case) error {
	for ctx.Err() == nil && !l.retired() {
		index, t, ok := b.take()
		if !ok {
			break
		}
		err := e.askTask(ctx, l, &t, cases[index])
		if err == nil {
			err = e.finishTask(ctx, b, index, t, cases[index])
		}
		if err != nil {
			b.halt()
			return err
		}
	}
	return nil
}

// askTask saves the answer before anything else is done with it, so that no crash has it asked for again.
func (e *evaluation) askTask(ctx context.Context, l lane, t *task, c evalset.Case) error {
	t.Prompt, t.inherited = c.Prompt(e.Preamble), false
	// A team works on through a change of worker. Any other subject starts over.
	if t.ExecutionID == "" {
		t.StartedAt = time.Now()
	}
	if err := e.saveTask(ctx, t); err != nil || t.Status != statusRunning {
		return err
	}
	answered, err := l.ask(ctx, t)
	if err != nil || t.Status != statusRunning {
		return err
	}
	t.reply = answered
	t.Status, t.Duration = statusScoring, time.Since(t.StartedAt)
	if t.Cost = t.Usage.Credits; t.Cost == 0 {
		if s, ok := l.(*sandboxLane); ok {
			t.Cost = grading.RoundCredits(s.BurningRate * t.Duration.Seconds())
		}
	}
	if len(t.Output) > maxAnswerBytes {
		t.Output = rest.Cut(t.Output, maxAnswerBytes) + cutMark
	}
	return e.saveTask(ctx, t)
}

// finishTask takes an answered task to its ending: snapshot, grade, evidence notebook.
func (e *evaluation) finishTask(ctx context.Context, b *taskQueue, index int, t task, c evalset.Case) error {
	defer func() { b.update(index, t) }()
	if !active(t.Status) {
		return nil
	}
	b.update(index, t) // its cost counts from now
	if err := e.takeSnapshot(ctx, &t); err != nil {
		return err
	}
	ended, err := e.graded(ctx, t, c)
	if err != nil {
		return err
	}
	e.writeEvidence(context.WithoutCancel(ctx), &ended, c)
	if err := e.saveTask(ctx, &ended); err != nil {
		return err
	}
	t = ended
	return nil
}

func (e *evaluation) graded(ctx context.Context, t task, c evalset.Case) (task, error) {
	if t.Failure != nil {
		t.fail(t.Failure)
		return t, ctx.Err()
	}
	evaluators := c.Evaluators
	if len(evaluators) == 0 {
		evaluators = e.EvalsetEvaluators
	}
	var (
		judge  grading.Judge
		outage error
	)
	if e.p.AIInference.Configured() {
		judge = func(ctx context.Context, question grading.Question) (string, error) {
			verdict, err := e.askJudge(ctx, question)
			if isOutage(ctx, err) {
				outage = errors.Join(outage, err)
			}
			return verdict, err
		}
	}
	grade := grading.Answer(ctx, t.Output, c.Answer(), evaluators, judge)
	t.Status, t.EndedAt = statusFailed, time.Now()
	if grade.Passed {
		t.Status = statusPassed
	} else if grade.Undecided {
		t.Status = statusReview
	}
	t.Score, t.Explanation, t.Verdicts = grade.Score, grade.Explanation, grade.Verdicts
	t.FailureMode, t.FailureStage = grade.FailureMode, grade.FailureStage
	return t, outage
}

func (t *task) fail(cause *FailureCause) {
	t.Status, t.EndedAt = statusFailed, time.Now()
	t.Failure, t.FailureStage, t.Explanation, t.FailureMode = cause, cause.Stage, cause.Message, "other"
	if cause.Type == failureTimeout {
		t.FailureMode = "timeout"
	}
}

// closeTasks ends, in place, the tasks that the run will not finish.
func (e *evaluation) closeTasks(ctx context.Context, all []task, stop stopReason) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(solrCalls)
	for i := range all {
		if t := &all[i]; active(t.Status) {
			group.Go(func() error {
				t.Status, t.EndedAt, t.Explanation = stop.TaskStatus, time.Now(), stop.BlockedReason
				if stop.TaskStatus == statusFailed {
					t.fail(stop.Cause)
				}
				return e.putTask(ctx, t)
			})
		}
	}
	return group.Wait()
}
