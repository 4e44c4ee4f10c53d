package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// ErrRejected wraps a store's error when one of a batch's writes is to blame, such as an insert that
// waited too long for a lock. Any other error is taken for an outage.
var ErrRejected = errors.New("the store rejected a write")

// ErrTransient wraps the error of a step's transaction that is known not to have committed, through no
// fault of the step's: it gave way to another, or the database can't take writes at present.
var ErrTransient = errors.New("the transaction must be tried again")

// ErrGaveWay is the [ErrTransient] of a transaction that conflicted with another.
var ErrGaveWay = fmt.Errorf("%w, since it gave way to another", ErrTransient)

// Tx is a transaction, driven one [Batch] at a time.
type Tx interface {
	// Exchange carries out a batch, and commits if it is the last. An error ends the transaction,
	// and leaves it unknown whether a last batch was committed.
	Exchange(ctx context.Context, batch *Batch, last bool) error
}

// Store keeps runs. Transitions use Begin. Its other methods are plain reads or housekeeping.
type Store interface {
	// Begin returns a transaction that never waits for a run's lock.
	Begin() Tx
	// Listen reports the notices of other processes until ctx ends. It reports nil when it may have
	// missed some.
	Listen(ctx context.Context, report func([]Notice))

	Finder
	Inspector
	Heartbeats
	BulkKeeper
}

// Poller is what a worker asks of its queues.
type Poller struct {
	// Executor is the worker's ID.
	Executor string
	// Slots bounds, for each queue, the calls of Deliver in flight.
	Slots  map[string]int
	Routes []string
	// Deliver takes a job, with how long it has waited, and returns when the job's run has given up its slot.
	Deliver func(queue string, run ID, waited time.Duration)
	// Accept may claim runs before their jobs are fetched. It reports whether it left any to other workers, and any to a fetch.
	Accept func(*Offer) (others, left bool)
}

// Offer is the notice of a queue's new jobs. River reads only its queue.
type Offer struct {
	Queue    string `json:"queue"`
	Workflow string `json:"workflow,omitzero"`
	// Version is set if only that one may take the runs.
	Version string `json:"version,omitzero"`
	// Runs is empty if they are too many to name.
	Runs []ID `json:"runs,omitzero"`
}

// Finder finds the runs that need a worker's attention.
type Finder interface {
	// Due finds what the clock has made due.
	Due(ctx context.Context, limit int) (Due, error)
	// Cascading lists runs that have [Row.Cascade] set.
	Cascading(ctx context.Context, limit int) ([]Row, error)
	// WithChores lists runs that [Batch.Chores] has named.
	WithChores(ctx context.Context, limit int) ([]Row, error)
	// Nudges lists the earliest nudges. After is not positive in those that are due.
	Nudges(ctx context.Context, limit int) ([]Nudge, error)
	// ChildrenToCancel pages, by ID, through a run's open children that a parent's cancel doesn't skip.
	ChildrenToCancel(ctx context.Context, parent, after ID, limit int) ([]ID, error)
	// ChildrenToEnd pages, by ID, through a run's open children that have [Detail.OnParentEnd] set.
	ChildrenToEnd(ctx context.Context, parent, after ID, limit int) ([]ID, error)
	// Owned lists the runs that an executor is recorded as running.
	Owned(ctx context.Context, executor string) ([]Row, error)
	// Orphans lists running runs whose executor has no heartbeat.
	Orphans(ctx context.Context, limit int) ([]Row, error)
	// Stranded lists queued runs that nothing will fetch: those pinned to a lane that is not served,
	// those that await admission to a queue without limits, and those whose job is gone, or was fetched longer ago than patience.
	Stranded(ctx context.Context, served func(Lane) bool, patience time.Duration, limit int) ([]ID, error)
	// QueuesToAdmit lists the queues with limits on which a run may be waiting for admission.
	QueuesToAdmit(ctx context.Context) ([]string, error)
	// Stalled pages through the stalled runs, by UpdatedAt and then ID.
	Stalled(ctx context.Context, afterTime time.Time, afterID ID, limit int) ([]Row, error)
	// Compact frees the room of spent jobs and candidates, if they have piled up.
	Compact(ctx context.Context) error
	// Purge deletes runs that ended longer ago than age, with all they stored, and counts them.
	// It keeps those whose cancel is still cascading, or that have chores. A parent has its own copy of a child's outcome.
	Purge(ctx context.Context, age time.Duration, limit int) (int, error)
	// Delete is Purge for some ended runs. It also keeps those that are locked, or whose UpdatedAt has changed.
	Delete(ctx context.Context, runs []Run) (int, error)
	// SetLimits records a queue's limits, which were worked out from the heartbeats of some executors.
	// If another executor now polls the queue, it records nothing and reports false.
	SetLimits(ctx context.Context, queue string, limits durabletype.Limits, from []durabletype.Executor) (bool, error)
}

// Due is the answer of [Finder.Due].
type Due struct {
	// Runs have reached their WakeAt or their Deadline.
	Runs []ID
	// Schedules is set if a schedule's next tick has come.
	Schedules bool
	// Next is how long until something else is due, or zero if nothing is.
	Next time.Duration
}

// Note takes in a time at which something is due, or the zero time, and reports whether it has come.
func (d *Due) Note(at, now time.Time) (come bool) {
	if wait := at.Sub(now); wait > 0 && (d.Next == 0 || wait < d.Next) {
		d.Next = wait
	}
	return !at.IsZero() && !at.After(now)
}

// Inspector answers people's questions.
type Inspector interface {
	Outliner
	// List returns runs without their Input and Value.
	List(ctx context.Context, query ListQuery) ([]Run, error)
	// Count counts all the runs that a query selects, in groups that may repeat. A status may be [Stalled], and a code [SealedCode].
	Count(ctx context.Context, query ListQuery, by durabletype.Grouping) ([]durabletype.Group, error)
	// Timeline returns a page of a run's history.
	Timeline(ctx context.Context, query TimelineQuery) ([]Record, []Signal, error)
	// ReadPublications returns a run's publications of one kind and name that follow an offset, in order.
	// It stops early once they come to [PageBytes].
	ReadPublications(ctx context.Context, run ID, kind PublicationKind, name string, after, limit int) ([]Publication, error)
	// PublishedNames returns some of the names that a run has publications of one kind under, or all if they are within the limit.
	PublishedNames(ctx context.Context, run ID, kind PublicationKind, limit int) ([]string, error)
	// Backlogs measures the runs that wait for a worker, by queue and workflow.
	Backlogs(ctx context.Context) ([]durabletype.Backlog, error)
	// CountStalled counts the stalled runs of each workflow that has any.
	CountStalled(ctx context.Context) (map[string]int, error)
	// Endings counts, among the latest limit runs of each ended status, those that ended since a time.
	Endings(ctx context.Context, since time.Time, interval time.Duration, limit int) ([]durabletype.Endings, error)
	// Declarations lists what the executors that are not silent declare, the latest to start first.
	Declarations(ctx context.Context) ([]durabletype.Declaration, error)
	// Replicated reports whether commits wait for a standby.
	Replicated(ctx context.Context) (bool, error)
	// Schedules lists the schedules by name.
	Schedules(ctx context.Context) ([]Schedule, error)
	// DeleteSchedule reports whether the schedule existed.
	DeleteSchedule(ctx context.Context, name string) (bool, error)
}

// TimelineQuery selects the last Limit records before a Seq and the last Limit signals, oldest first.
// A Value longer than MaxValue becomes a [LeftOut].
type TimelineQuery struct {
	Run                     ID
	Before, Limit, MaxValue int
}

// StepTx is a transaction of the user's that a step's record joins.
type StepTx interface {
	// Exchange commits with the last batch. If the transaction is known to have failed, its error
	// wraps [ErrTransient], or [ErrRejected] if the step is to blame.
	Tx
	// Judge returns the error of the step's function, wrapped in [ErrTransient] if it is of that kind.
	// The transaction must still be open.
	Judge(err error) error
	// Rollback ends the transaction if it is open. It reports whether the connection was lost.
	Rollback(ctx context.Context) (lost bool)
}

// Heartbeats says who is alive, by the store's clock. An executor without a heartbeat is dead.
type Heartbeats interface {
	// Beat records that an executor is alive.
	Beat(ctx context.Context, executor durabletype.Executor) error
	// Leave removes an executor's heartbeat.
	Leave(ctx context.Context, id string) error
	// RemoveSilent removes the heartbeats that have been silent for too long, and returns their names. It frees
	// the locks that executors without a heartbeat have held for longer than patience.
	RemoveSilent(ctx context.Context, patience time.Duration) ([]string, error)
}

// Snapshots reads runs without locking or writing anything, so that a standby can serve it.
type Snapshots interface {
	List(ctx context.Context, query ListQuery) ([]Run, error)
	// HistorySizes measures, in bytes, the input, records and messages of each run.
	HistorySizes(ctx context.Context, runs []ID) (map[ID]int, error)
	// ReadSnapshot answers a batch's Histories and Lookups as they were at one moment, which it leaves in Now.
	ReadSnapshot(ctx context.Context, batch *Batch) error
}
