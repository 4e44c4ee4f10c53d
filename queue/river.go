package queue

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/riverqueue/river"

	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/outage"
)

// MaxSlots is River's limit for one queue in one process.
const MaxSlots = river.QueueNumWorkersMax

// jobArgs is a job as package sql inserts it. It holds only a run's ID: the run's row says whether there is still work to do.
// Its kind is a route, so that a worker fetches only the workflows it has, and only runs that are unpinned or of its version.
type jobArgs struct {
	route string
	Run   store.ID `json:"run"`
}

func (a jobArgs) Kind() string { return a.route }

// RiverOptions configure [PollRiver].
type RiverOptions struct {
	Schema string
	// PollOnly, if not zero, is the time between fetches, and River then doesn't listen for notices.
	PollOnly time.Duration
	Logger   *slog.Logger
}

// PollRiver fetches jobs from the poller's queues until ctx ends. Deliveries in flight then go on.
func PollRiver(ctx context.Context, jobs Jobs, poller store.Poller, options RiverOptions) error {
	workers := river.NewWorkers()
	for _, route := range poller.Routes {
		river.AddWorkerArgs(workers, jobArgs{route: route}, river.WorkFunc(func(_ context.Context, job *river.Job[jobArgs]) error {
			poller.Deliver(job.Queue, job.Args.Run, job.AttemptedAt.Sub(job.ScheduledAt))
			return nil
		}))
	}
	queues := map[string]river.QueueConfig{}
	for name, slots := range poller.Slots {
		queues[name] = river.QueueConfig{MaxWorkers: slots}
	}
	client, err := river.NewClient(newFetcher(jobs, poller, cmp.Or(options.PollOnly, river.FetchPollIntervalDefault)), &river.Config{
		ID: poller.Executor, Schema: options.Schema, Queues: queues, Workers: workers,
		PollOnly: options.PollOnly > 0, FetchPollInterval: options.PollOnly,
		// The default of 100 ms would be every run's latency.
		FetchCooldown: time.Millisecond,
		JobTimeout:    -1,
		// A leader would rescue long jobs and discard kinds it doesn't know. Nor is there anything for it
		// to clean or schedule: a claim deletes its job, and timers are the engine's.
		LeaderElectionDisabled: true,
		Logger:                 slog.New(outage.Handler(ctx, options.Logger)),
	})
	if err != nil {
		return err
	}
	return client.Start(ctx)
}
