package durable

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/durable/internal/serving"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/retention"
	"github.com/datalayer/datalayer-durable/internal/buildid"
	"github.com/datalayer/datalayer-durable/queue"
	"github.com/datalayer/datalayer-durable/recovery"
	"github.com/datalayer/datalayer-durable/sql"
)

const (
	defaultSchema = "durable"
	defaultQueue  = "default"
	cachedRuns    = 1000
	linger        = 50 * time.Millisecond
)

// Config configures a [Client]. Every field has a default.
type Config struct {
	// Workflows are those that this process executes. With none, it is a client only: it can start,
	// signal, cancel and read runs of any workflow, and runs no worker.
	Workflows []Handler
	// Queues are those that this process polls. It defaults to the queues of its Workflows.
	// Any process can start a run on any queue.
	Queues map[string]Queue
	// Hold makes the process a client only despite its Workflows: it claims and sweeps nothing.
	Hold bool

	// Schema holds all of the library's tables, and River's. It defaults to "durable".
	Schema string
	// Connections is the size of the client's own pool: at least 3, and 4 by default. A worker opens
	// three more, for its heartbeat and to listen. The pool given to New serves only transactional steps.
	Connections int
	// PollOnly is for a pooler in transaction mode, such as PgBouncer, through which LISTEN would leak
	// notices to other clients. The client then opens no listening connection, and hears of other
	// processes' work by polling ten times a second.
	PollOnly bool

	// Name is what this worker is called in heartbeats and logs. It defaults to the host name, and
	// need not be unique.
	Name string
	// Version is the application's version. A run stays with the version that first executed it for as
	// long as a worker of that version lives. It defaults to the commit that the program was built from,
	// or without one to a hash of the executable.
	Version string

	// Heartbeat is the time between a worker's beats, and between its sweeps. It defaults to 10 s.
	Heartbeat time.Duration
	// DeadAfter is how long a worker may be silent before its runs are taken from it. It must be at
	// least three heartbeats, which is its default.
	DeadAfter time.Duration
	// CallTimeout bounds each call that doesn't wait for a run. It defaults to 30 s.
	CallTimeout time.Duration
	// StepGrace is how long Stop waits for a step before it hands the run over, to repeat the step
	// elsewhere. It defaults to 5 s.
	StepGrace time.Duration
	// AtMostOnceGrace is how long Stop waits for an at-most-once step, which can't be repeated.
	// It defaults to 11 minutes. The process's supervisor must allow as long.
	AtMostOnceGrace time.Duration
	// MaxLoadedBytes bounds the stored size of the runs of over 1 MiB that the worker executes at a time. It defaults to 128 MiB.
	MaxLoadedBytes int

	// Retention is how long after its ending a run is deleted, which frees its uid. By default runs are
	// kept for ever. One worker that sets it deletes the runs of the whole schema.
	Retention time.Duration
	// RetentionRules take the place of Retention for some workflows or outcomes. Give every worker the same.
	RetentionRules []RetentionRule
	// Codec transforms inputs, results, errors, signals and published values before they are stored.
	// Every process that uses the schema needs the same one. See [NewAESCodec].
	Codec Codec
	// Observer is told of claims, steps and endings, for metrics and traces.
	Observer Observer
	// Interceptors wrap this process's starts, sends, runs and steps, and can refuse them. The first is outermost.
	Interceptors []Interceptor
	// ActInBulk, if set, is called in place of what a bulk action does to each run, for a program that has checks or hooks of its own.
	ActInBulk func(context.Context, BulkCall) error
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Queue configures a queue that a process polls.
type Queue struct {
	// Slots bounds the queue's runs that this process executes at once. It defaults to 100.
	// A waiting run holds no slot.
	Slots int
	// Limits hold across all workers. Where live workers disagree, the stricter hold. They are lifted
	// once the queue has been polled for three heartbeats with no worker declaring them.
	Limits Limits
}

// Limits bound a queue across all workers. A zero field is no limit.
type Limits struct {
	// Concurrency bounds the runs executing at once. A waiting run doesn't count.
	Concurrency int `json:"concurrency,omitzero"`
	// PerKey is Concurrency for each key. Runs with no key are not bound by it.
	PerKey int `json:"per_key,omitzero"`
	// At most Rate runs begin in any Period. A run that wakes from a wait has already begun.
	Rate   int           `json:"rate,omitzero"`
	Period time.Duration `json:"period,omitzero"`
}

type (
	// Observer is told what a process does.
	Observer = durabletype.Observer
	// StallObserver is an Observer that is also told of stalls.
	StallObserver = durabletype.StallObserver
	// Identity is what never changes about a run.
	Identity = durabletype.Identity
	// RetentionRule has the ended runs of a Workflow, or of a Status, or of both, kept for its own time, Keep.
	RetentionRule = durabletype.RetentionRule
)

// complete fills in the defaults, and checks the result.
func (c Config) complete() (Config, error) {
	host, _ := os.Hostname()
	c.Schema, c.Connections = cmp.Or(c.Schema, defaultSchema), cmp.Or(c.Connections, 4)
	if c.Name = cmp.Or(c.Name, host, "worker"); c.Version == "" {
		c.Version = buildid.DefaultVersion()
	}
	c.Heartbeat = cmp.Or(c.Heartbeat, min(cmp.Or(c.DeadAfter/3, time.Hour), 10*time.Second))
	c.DeadAfter, c.CallTimeout = cmp.Or(c.DeadAfter, 3*c.Heartbeat), cmp.Or(c.CallTimeout, 30*time.Second)
	c.StepGrace, c.AtMostOnceGrace = cmp.Or(c.StepGrace, 5*time.Second), cmp.Or(c.AtMostOnceGrace, 11*time.Minute)
	c.Logger, c.MaxLoadedBytes = cmp.Or(c.Logger, slog.Default()), cmp.Or(c.MaxLoadedBytes, 128<<20)
	switch {
	case min(c.Heartbeat, c.DeadAfter, c.CallTimeout, c.StepGrace, c.AtMostOnceGrace, c.Retention) < 0 || c.MaxLoadedBytes < 0:
		return c, ErrInvalid.Withf("a duration or a size in Config is negative")
	case c.DeadAfter < 3*c.Heartbeat:
		return c, ErrInvalid.Withf("DeadAfter (%s) must be at least three times Heartbeat (%s), or a slow worker is taken for dead", c.DeadAfter, c.Heartbeat)
	case c.Connections < sql.MinConnections || c.Connections > 1000:
		return c, ErrInvalid.Withf("Connections must be from %d to 1000", sql.MinConnections)
	case len(c.Workflows) == 0 && len(c.Queues) > 0:
		return c, ErrInvalid.Withf("Config has Queues to poll, but no Workflows to execute")
	}
	return c, cmp.Or(durabletype.CheckName("Name", c.Name), durabletype.CheckName("Version", c.Version))
}

func (c *Config) hasWorker() bool { return len(c.Workflows) > 0 && !c.Hold }

// idlePoll is zero for the engine's and River's default of a second.
func (c *Config) idlePoll() time.Duration {
	if c.PollOnly {
		return 100 * time.Millisecond
	}
	return 0
}

// flushTimeout lets a worker try another connection several times before it would be taken for dead.
func (c *Config) flushTimeout() time.Duration { return max(c.DeadAfter/6, 2*time.Second) }

// restartGrace is how long a worker may be away before others act on its absence.
func (c *Config) restartGrace() time.Duration { return 3 * c.Heartbeat }

func (c *Config) storeOptions(executor string) sql.Options {
	return sql.Options{
		Schema: c.Schema, Executor: executor, Connections: c.Connections, Logger: c.Logger,
		Timeout: c.flushTimeout(), IdleTimeout: c.DeadAfter / 2, PollOnly: c.PollOnly,
	}
}

func (c *Config) workflows() (workflows []serving.Workflow) {
	for _, h := range c.Workflows {
		workflows = append(workflows, serving.Workflow{Name: h.Name, Queue: h.Queue, Body: h.body, BadType: h.badType,
			Signals: h.takes.Shapes(), Declaration: h.takes.Publish(h.Name, h.Queue, c.Codec != nil)})
	}
	return workflows
}

func (c *Config) workerOptions() (engine.WorkerOptions, *queue.Queues, error) {
	options, err := serving.WorkerOptions(c.workflows(), engine.WorkerOptions{
		Name: c.Name, Version: c.Version, DeadAfter: c.DeadAfter, CachedRuns: cachedRuns, MaxLoadedBytes: c.MaxLoadedBytes,
		Quarantine: &recovery.Quarantine{}, Probation: recovery.Probation,
		Executions: host.Config{StepGrace: c.StepGrace, AtMostOnceGrace: c.AtMostOnceGrace},
	})
	policy, policyErr := retention.NewPolicy(c.Retention, c.RetentionRules, slices.Collect(maps.Keys(options.Bodies)))
	served, queuesErr := c.queues()
	queues := queue.New(served)
	options.Retention, options.Queues, options.Limits, options.Slots = policy, slices.Collect(maps.Keys(served)), queues.Limits(), queues
	return options, queues, cmp.Or(err, queuesErr, policyErr)
}

func (c *Config) queues() (map[string]queue.Queue, error) {
	queues := map[string]queue.Queue{}
	if len(c.Queues) == 0 {
		for _, h := range c.Workflows {
			queues[h.Queue] = queue.Queue{}
		}
	}
	for name, q := range c.Queues {
		queues[name] = queue.Queue{Slots: q.Slots, Limits: durabletype.Limits(q.Limits)}
	}
	return serving.Queues(queues)
}
