package temporal

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"golang.org/x/sync/errgroup"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal/internal/visibility"
	"github.com/datalayer/datalayer-durable/internal/backendrule"
)

const recentRuns = 20

func (e *Engine) checkNamespace(ctx context.Context) error {
	_, err := e.client.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: e.config.Settings.Namespace})
	return err
}

// Health implements api.Backend.
func (b backend) Health(ctx context.Context) api.Health {
	ctx, cancel := context.WithTimeout(ctx, b.config.CallTimeout)
	defer cancel()
	health := api.Health{
		Database: wire.Part{Ready: true, Detail: "the namespace can be read"},
		Workers:  wire.Part{Ready: true, Detail: "no fault"},
	}
	if err := b.checkNamespace(ctx); err != nil {
		health.Database = wire.Part{Detail: b.explain(err).Error()}
	}
	if faults := b.workerNotes(func(s workerState) string { return s.fault }); len(faults) > 0 {
		health.Workers = wire.Part{Detail: strings.Join(faults, "; ")}
	}
	return health
}

// workerNotes says each thing once, with the queues that it is true of.
func (e *Engine) workerNotes(about func(workerState) string) (notes []string) {
	queues := map[string][]string{}
	for _, worker := range e.workers {
		if note := about(worker.state()); note != "" {
			queues[note] = append(queues[note], worker.queue)
		}
	}
	for _, note := range slices.Sorted(maps.Keys(queues)) {
		notes = append(notes, fmt.Sprintf("the workers of %s %s", strings.Join(queues[note], ", "), note))
	}
	return notes
}

// Operations implements api.Backend.
func (b backend) Operations(ctx context.Context) (wire.Operations, error) {
	return ask(ctx, b.Engine, func(ctx context.Context) (wire.Operations, error) {
		faults := b.workerNotes(func(s workerState) string { return s.fault })
		unversioned := b.workerNotes(func(s workerState) string { return s.unversioned })
		takesWork := len(b.workers) > 0 && b.draining.Err() == nil
		o := wire.Operations{
			Engine: "temporal", Serving: takesWork && len(faults) == 0, ApplicationVersion: b.config.Version, CheckedAt: time.Now().UTC(),
		}
		o.Versioned = o.Serving && len(unversioned) == 0
		found := backendrule.Findings{Faulty: len(faults) > 0, TakesWork: takesWork, Notes: slices.Concat(faults, unversioned)}

		switch err := b.checkNamespace(ctx); {
		case is[*serviceerror.NamespaceNotFound](err) || is[*serviceerror.PermissionDenied](err):
			found.Faulty, found.Notes = true, slices.Insert(found.Notes, 0, b.explain(err).Error())
		case err != nil:
			return wire.Operations{}, err
		default:
			if err := b.readCluster(ctx, &o); err != nil {
				return wire.Operations{}, err
			}
			o.Durable = true
		}
		o.Healthy, o.Detail = found.Verdict(o.Queues)
		return o, nil
	})
}

// readCluster fills in what only the cluster knows.
func (e *Engine) readCluster(ctx context.Context, o *wire.Operations) error {
	group, ctx := errgroup.WithContext(ctx)
	states := make([]queueState, len(e.queues))
	for i, queue := range e.queues {
		group.Go(func() (err error) {
			states[i], err = e.queueState(ctx, queue, true)
			return err
		})
	}
	group.Go(func() (err error) {
		o.RecentRuns, err = e.recent(ctx)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}

	executors := map[identity]wire.Executor{}
	for _, state := range states {
		o.Queues, o.WorkerVersions = append(o.Queues, state.Queue), distinct(append(o.WorkerVersions, state.versions()...))
		for who, seen := range state.lastSeen {
			known := executors[who]
			executors[who] = wire.Executor{
				ID: who.ID, Name: who.Name, ApplicationVersion: who.Version, Queues: append(known.Queues, state.Name),
				LastSeen: slices.MaxFunc([]time.Time{known.LastSeen, seen}, time.Time.Compare),
			}
		}
	}
	o.Executors = slices.SortedFunc(maps.Values(executors), func(a, b wire.Executor) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return nil
}

// recent picks from the runs that started or ended last. Temporal can't list by the time of a change.
func (e *Engine) recent(ctx context.Context) ([]wire.Run, error) {
	all := e.all()
	runs, err := e.latestEnded(ctx, all, cursor{}, recentRuns)
	if err != nil {
		return nil, err
	}
	ended := len(runs)
	for run, err := range e.visible(ctx, all.Query(visibility.IsOpen), recentRuns) {
		if err != nil {
			return nil, err
		}
		if runs = append(runs, run); len(runs) == ended+recentRuns {
			break
		}
	}
	slices.SortFunc(runs, func(a, b wire.Run) int { return b.UpdatedAt.Compare(a.UpdatedAt) })
	return runs[:min(len(runs), recentRuns)], nil
}
