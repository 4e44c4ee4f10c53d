package queue

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivertype"

	"github.com/datalayer/datalayer-durable/engine/store"
)

const (
	// quietAfter is how long a queue must have had no job and no notice for its polls to be shared with others'.
	quietAfter = 10 * time.Second
	// surveysPerPoll bounds the queries of all the quiet queues together. It adds that fraction of a poll to a lost notice's delay.
	surveysPerPoll = 5
)

// Jobs is the store's side of a fetch.
type Jobs interface {
	RiverDriver() riverdriver.Driver[pgx.Tx]
	// FetchJobs marks as running the first jobs of a queue that are on one of the routes, and returns them.
	FetchJobs(ctx context.Context, queue string, routes []string, limit int) ([]*rivertype.JobRow, error)
	// LanesWithJobs lists the lanes that have a job to fetch.
	LanesWithJobs(ctx context.Context) ([]store.Lane, error)
}

// fetcher is River's driver, with two changes. A fetch reads only the worker's routes. And where River polls
// each queue by itself, the quiet ones share one survey.
type fetcher struct {
	riverdriver.Driver[pgx.Tx]
	jobs   Jobs
	accept func(*store.Offer) (others, left bool)
	// routes are sorted.
	routes    []string
	surveyAge time.Duration
	// lastActive has, for each of the worker's queues, when it last had a job or a notice.
	lastActive map[string]*moment
	// settings has each queue's row as it was last read.
	settings sync.Map

	mu       sync.Mutex
	surveyed time.Time
	withJobs map[string]bool
	failure  error
}

func newFetcher(jobs Jobs, poller store.Poller, poll time.Duration) *fetcher {
	f := &fetcher{
		Driver: jobs.RiverDriver(), jobs: jobs, accept: poller.Accept, routes: slices.Sorted(slices.Values(poller.Routes)),
		surveyAge: poll / surveysPerPoll, lastActive: map[string]*moment{},
	}
	for queue := range poller.Slots {
		f.lastActive[queue] = &moment{}
	}
	return f
}

// mayHaveJobs reports whether a queue is worth a query of its own.
func (f *fetcher) mayHaveJobs(ctx context.Context, queue string) (bool, error) {
	if f.lastActive[queue].within(quietAfter) {
		return true, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.surveyed) > f.surveyAge {
		lanes, err := f.jobs.LanesWithJobs(ctx)
		f.surveyed, f.withJobs, f.failure = time.Now(), map[string]bool{}, err
		for _, lane := range lanes {
			if _, served := slices.BinarySearch(f.routes, lane.Route); served {
				f.withJobs[lane.Queue] = true
			}
		}
	}
	return f.withJobs[queue], f.failure
}

func (f *fetcher) GetExecutor() riverdriver.Executor { return executor{f.Driver.GetExecutor(), f} }

func (f *fetcher) GetListener(params *riverdriver.GetListenenerParams) riverdriver.Listener {
	return &listener{Listener: f.Driver.GetListener(params), fetcher: f}
}

type executor struct {
	riverdriver.Executor
	fetcher *fetcher
}

func (e executor) JobGetAvailable(ctx context.Context, params *riverdriver.JobGetAvailableParams) (*riverdriver.JobGetAvailableResult, error) {
	f := e.fetcher
	if worth, err := f.mayHaveJobs(ctx, params.Queue); !worth {
		return &riverdriver.JobGetAvailableResult{}, err
	}
	jobs, err := f.jobs.FetchJobs(ctx, params.Queue, f.routes, params.MaxToLock)
	if len(jobs) > 0 {
		f.lastActive[params.Queue].mark()
	}
	return &riverdriver.JobGetAvailableResult{Jobs: jobs}, err
}

// QueueGet is River's poll of a queue's settings. A change to them comes with a notice, so a quiet queue's are those last read.
func (e executor) QueueGet(ctx context.Context, params *riverdriver.QueueGetParams) (*rivertype.Queue, error) {
	last, known := e.fetcher.settings.Load(params.Name)
	if worth, err := e.fetcher.mayHaveJobs(ctx, params.Name); !worth && known {
		return last.(*rivertype.Queue), err
	}
	return e.remember(e.Executor.QueueGet(ctx, params))
}

// QueueCreateOrSetUpdatedAt is how River first reads a queue's settings.
func (e executor) QueueCreateOrSetUpdatedAt(ctx context.Context, params *riverdriver.QueueCreateOrSetUpdatedAtParams) (*rivertype.Queue, error) {
	return e.remember(e.Executor.QueueCreateOrSetUpdatedAt(ctx, params))
}

func (e executor) remember(queue *rivertype.Queue, err error) (*rivertype.Queue, error) {
	if err == nil {
		e.fetcher.settings.Store(queue.Name, queue)
	}
	return queue, err
}
