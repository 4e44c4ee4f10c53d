package temporal

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	"google.golang.org/grpc"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/service"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal/internal/bulkflow"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal/internal/connection"
)

// Settings say how to reach the cluster.
type Settings = connection.Settings

// Config describes one process. Only Settings and Entries are required.
type Config struct {
	Settings Settings
	Entries  []*catalog.Entry
	// Queues are the queues to poll, each with how many steps it runs at once. With none, the process only answers.
	Queues map[string]int
	Logger *slog.Logger

	// Name is what operators see of this process. It defaults to the host's name.
	Name string
	// Version is the workers' build id. If it is empty, they are unversioned.
	Version string

	// CallTimeout bounds each question, however many calls to Temporal it takes. It defaults to 30 s.
	CallTimeout time.Duration
	// DeadAfter is how long a worker may be silent before its steps, and the runs of a version that has no other
	// worker, go to another. An entry's shorter Heartbeat wins for its steps. It defaults to 30 s.
	DeadAfter time.Duration
	// StepGrace and AtMostOnceGrace are how long Drain waits for a step of each kind. They default to 5 s and 11 minutes.
	StepGrace, AtMostOnceGrace time.Duration
	// HistoryLimit is how many events a run records before it continues as new. Describing a run reads that many
	// at most. It defaults to 1,000.
	HistoryLimit int
	// SweepEvery is how often a process that has queues looks for terminated runs. It defaults to 5 s.
	SweepEvery time.Duration

	// Around, if set, is called in place of each invocation, which it makes by calling invoke.
	Around func(ctx context.Context, in stepcall.Invocation, invoke func() stepcall.Reply) stepcall.Reply
	// DialOptions are added to the connection's.
	DialOptions []grpc.DialOption
}

func (c Config) withDefaults() Config {
	host, _ := os.Hostname() // without one, the name is "worker"
	c.Name, c.Logger = cmp.Or(c.Name, host, "worker"), cmp.Or(c.Logger, slog.Default())
	c.CallTimeout, c.DeadAfter = cmp.Or(c.CallTimeout, 30*time.Second), cmp.Or(c.DeadAfter, 30*time.Second)
	c.StepGrace, c.AtMostOnceGrace = cmp.Or(c.StepGrace, 5*time.Second), cmp.Or(c.AtMostOnceGrace, 11*time.Minute)
	c.HistoryLimit, c.SweepEvery = cmp.Or(c.HistoryLimit, 1000), cmp.Or(c.SweepEvery, 5*time.Second)
	return c
}

// Engine is one process's connection to Temporal, and its workers.
type Engine struct {
	config  Config
	client  client.Client
	service *service.Backend
	bulk    *bulkflow.Actions
	entries map[string]*catalog.Entry
	// plans are the entries' plans, by name.
	plans map[string]plan
	// queues are all of the catalog's, sorted.
	queues  []string
	workers []*queueWorker
	working sync.WaitGroup
	// polledAt is when each queue was last seen to have a worker.
	polledAt sync.Map

	// draining ends when the workers are to take nothing more, and abandoned when their steps are to stop at once.
	draining, abandoned context.Context
	drain, abandon      context.CancelFunc
}

// New starts a worker for each queue. It fails only on bad settings: workers keep trying a cluster that is away or
// lacks the namespace, and the backend's Health and Operations say why.
func New(config Config) (*Engine, error) {
	config = config.withDefaults()
	options, err := config.Settings.ClientOptions()
	if err != nil {
		return nil, err
	}
	e := &Engine{config: config, entries: map[string]*catalog.Entry{}, plans: map[string]plan{}}
	for _, entry := range config.Entries {
		e.entries[entry.Name], e.plans[entry.Name] = entry, planOf(entry)
		e.queues = append(e.queues, entry.Queue)
	}
	e.queues = distinct(e.queues)
	e.bulk = &bulkflow.Actions{Queue: e.polledQueue, Explain: e.explain}
	e.service = service.New(backend{e, e.bulk}, config.Entries, config.Logger)

	options.Identity = identity{ID: rand.Text(), Name: config.Name, Version: config.Version}.String()
	options.Logger, options.DataConverter = sdklog.NewStructuredLogger(config.Logger), payloads
	options.ConnectionOptions.GrpcCompression = &client.GrpcCompressionNone{} // what is large is compressed already
	options.ConnectionOptions.DialOptions = append([]grpc.DialOption{grpc.WithChainUnaryInterceptor(e.shortenPolls)}, config.DialOptions...)
	if e.client, err = client.NewLazyClient(options); err != nil {
		return nil, err
	}

	e.bulk.Client, e.bulk.Catalog = e.client, e.service

	e.draining, e.drain = context.WithCancel(context.Background())
	e.abandoned, e.abandon = context.WithCancel(context.Background())
	for _, queue := range slices.Sorted(maps.Keys(config.Queues)) {
		e.workers = append(e.workers, newQueueWorker(e, queue))
	}
	for _, worker := range e.workers {
		e.working.Go(worker.run)
	}
	if len(e.workers) > 0 {
		e.working.Go(e.watchTerminations)
	}
	return e, nil
}

// Backend is the catalog's API on this engine. It can't repair a run, or show more of one than its description.
func (e *Engine) Backend() api.Backend { return e.service }

// Drain takes no more work, and waits for running steps within their grace. The backend goes on answering.
// When ctx ends, the steps are given up at once.
func (e *Engine) Drain(ctx context.Context) {
	e.drain()
	drained := make(chan struct{})
	go func() {
		e.working.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-ctx.Done():
		e.abandon()
	}
}

// Stop drains, and closes the connection.
func (e *Engine) Stop(ctx context.Context) {
	e.Drain(ctx)
	e.abandon()
	e.client.Close()
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
