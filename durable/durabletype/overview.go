package durabletype

import (
	"slices"
	"time"
)

// Overview is the state of a whole deployment.
type Overview struct {
	// Executors are the live workers.
	Executors []Executor
	// Queues holds, by name, each queue that is polled or has a backlog.
	Queues []QueueInfo
	// Unserved holds the backlogs that no live worker can take, by queue and then by workflow.
	Unserved []Backlog
	// Recent holds the twenty runs whose status changed last.
	Recent []Summary
	// Stalled counts the stalled runs of each workflow that has any.
	Stalled map[string]int
	// Replicated is set if each commit waits for a standby.
	Replicated bool
}

// Executor is one start of one worker process, as its heartbeat describes it.
type Executor struct {
	// ID is unique to this start. Name is what people call it, and may be shared.
	ID, Name string
	Version  string
	// Build identifies the Version together with the executable.
	Build string
	// Signals has, for each workflow that declares its signals, the shape of each one's JSON by its name.
	Signals   map[string]map[string]string
	Queues    []string
	Workflows []string
	// Limits has those that it declares for each of its Queues. It is nil for a program too old to declare any.
	Limits map[string]Limits
	// Declarations are given to the store with a heartbeat. They may be large, so they are read apart from it.
	Declarations []Declaration
	// Draining executors finish what they must, and claim nothing.
	Draining bool
	// DeadAfter is how long it may be silent.
	DeadAfter time.Duration
	StartedAt time.Time
	LastSeen  time.Time
	// Silent is set if it has been silent for too long, and only awaits a sweep.
	Silent bool
}

// Serves reports whether the executor takes runs of a workflow from a queue.
func (x *Executor) Serves(queue, workflow string) bool {
	return !x.Draining && slices.Contains(x.Queues, queue) && slices.Contains(x.Workflows, workflow)
}

// QueueInfo describes a queue.
type QueueInfo struct {
	Name string
	// Backlog counts the runs that are due and unclaimed. OldestWait is the longest that one has waited.
	Backlog    int
	OldestWait time.Duration
	// Pollers counts the live workers that take runs from it.
	Pollers int
	// Limited is set if Limits has any.
	Limited bool
	Limits  Limits
}

// Backlog measures the runs of one workflow on one queue that are due and unclaimed.
type Backlog struct {
	Queue, Workflow string
	Runs            int
	OldestWait      time.Duration
}

// ThroughputIntervals is how many intervals a [Throughput] spans, counting the one under way.
const ThroughputIntervals = 60

// Throughput counts the runs that ended lately.
type Throughput struct {
	// Since is when the first interval began.
	Since time.Time
	// PartialUntil is set if there were too many runs to count. The counts before it are too low.
	PartialUntil time.Time
	// Endings is in order of time, and has no count of zero.
	Endings []Endings
}

// Endings counts the runs of a queue that ended in one way during one interval.
type Endings struct {
	Queue  string
	Status Status
	// Start is when the interval began: a multiple of its length, in Unix time.
	Start time.Time
	Runs  int
}
