package store

import (
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// ID is a run's private identity. Callers know a run by its uid.
type ID = uuid.UUID

// NewID returns an ID that sorts by time.
func NewID() ID { return uuid.Must(uuid.NewV7()) }

// Row is a run's state: all that a transition reads or changes under the run's lock.
type Row struct {
	ID       ID
	UID      string
	Workflow string
	Queue    string
	Parent   ID // Zero unless the run is a child.
	Priority durabletype.Priority
	Key      string // What a queue's per-key limit counts by.

	Status durabletype.Status
	// Epoch rises whenever the run enters or leaves Running. It fences every write of an execution.
	Epoch    int64
	Executor string // Set only while Running.
	Version  string // The application version it is pinned to; empty before the first claim.

	// Route says which workers may take the run. It is set only while the run is Queued and due.
	Route string
	// NeedsAdmission is set for a run on a queue with limits. It has a Route but no Job, and waits for a worker to admit it.
	NeedsAdmission bool
	Job            int64

	WakeAt   time.Time // When a Waiting run's timer, or a Queued run's delay, ends.
	Deadline time.Time
	// Cascade is set until a cancel has reached all the run's children.
	Cascade bool
	// Inbox is the Seq of the newest message. A parking run compares it with the newest it has seen.
	Inbox int

	CreatedAt time.Time
	UpdatedAt time.Time // When Status last changed, or a delay ended.
	QueuedAt  time.Time // Its place in the queue.
	Detail
}

// Detail is the part of a [Row] that no index needs. It is stored as one JSON value.
type Detail struct {
	Cancel *durabletype.Cancellation `json:"cancel,omitzero"`
	// Settled runs refuse a cancel.
	Settled bool `json:"settled,omitzero"`
	// SettledAfter is the Seq of the journal's last record when it settled, plus one. Schema version 1 did not store it.
	SettledAfter int  `json:"settled_after,omitzero"`
	Paused       bool `json:"paused,omitzero"`
	// Repaired is set from a fork or a retry until the run is next claimed.
	Repaired bool `json:"repaired,omitzero"`
	// AlwaysRuns has the body called even if the run is cancelled before its first claim.
	AlwaysRuns bool `json:"always_runs,omitzero"`
	// Detached children were started as clean-up or with [DetachChild], so their parent's cancel doesn't reach them.
	Detached    bool `json:"detached,omitzero"`
	HasChildren bool `json:"has_children,omitzero"`
	// ChildrenAfter sorts before the IDs of all its children, so that finding them needn't read those of its uid's earlier runs.
	ChildrenAfter ID `json:"children_after,omitzero"`
	// OnParentEnd is set until the parent's ending has reached the run. EndsChildren is set once it has started such a child.
	OnParentEnd  ChildPolicy `json:"on_parent_end,omitzero"`
	EndsChildren bool        `json:"ends_children,omitzero"`

	// LabelChanges apply to the labels that the run was started with. EarlierLabelChanges is what they were when its round began.
	LabelChanges        LabelChanges `json:"label_changes,omitempty"`
	EarlierLabelChanges LabelChanges `json:"earlier_label_changes,omitempty"`

	// Carried has the values that the run was started with. They never change.
	Carried Payload `json:"carried,omitzero"`

	// GivenTime is the timeout that the run was started with. It is stored once Deadline no longer shows it.
	GivenTime time.Duration `json:"given_time,omitzero"`

	// WaitingOn lists the topics that wake the run. With WaitingOnMore it is partial, and any topic does.
	WaitingOn     []string `json:"waiting_on,omitzero"`
	WaitingOnMore bool     `json:"waiting_on_more,omitzero"`

	// Rules are what the run must pass, in order, before it begins. RulesPassed starts afresh when it ends.
	Rules       []Rule `json:"rules,omitzero"`
	RulesPassed int    `json:"rules_passed,omitzero"`
	// Tickets are its places in lines.
	Tickets Stubs `json:"tickets,omitempty"`

	// InboxSpent counts the messages of earlier rounds, and InboxBytes measures the rest.
	InboxSpent int `json:"inbox_spent,omitzero"`
	InboxBytes int `json:"inbox_bytes,omitzero"`
	// LoadBytes is the room that its next claim is known to need: the size of a new run's large input, or what its last claim had no room for.
	LoadBytes int `json:"load_bytes,omitzero"`
	// AwaitsRoom is set from when it is postponed for lack of that room until it is claimed.
	AwaitsRoom bool `json:"awaits_room,omitzero"`
	// Unread is set if the round began with a long backlog.
	Unread *Unread `json:"unread,omitzero"`
	// StreamItems is the offset of the newest stream item, and StreamBytes the size of this round's.
	StreamItems int `json:"posts,omitzero"`
	StreamBytes int `json:"post_bytes,omitzero"`

	// Build is the build whose code last reached all the run's records, or [Rehearsed], or empty if none has.
	Build string `json:"build,omitzero"`
	// Inherited is the Seq of the journal's last record when Build took the run over.
	Inherited int `json:"inherited,omitzero"`
	// Position is where the code stood when an execution last let go of the run.
	Position *Position `json:"position,omitzero"`
	// Expects has the shapes of the signals that the run was then waiting for, by name.
	Expects map[string]string `json:"expects,omitzero"`
	// Stall is set while the run is Stalled. StalledOn lists the builds that have stalled on it since it last parked.
	Stall     *Stall   `json:"stall,omitzero"`
	StalledOn []string `json:"stalled_on,omitzero"`

	// Crashes counts the workers lost under the run since it last made progress.
	Crashes int `json:"crashes,omitzero"`
	// CrashedBeforeStall is set in its place once a stall, or the end of a probation, has started the count afresh.
	CrashedBeforeStall bool `json:"crashed_before_stall,omitzero"`
	// RecoveredAt is when the run was first claimed after it lost its latest worker.
	RecoveredAt time.Time `json:"recovered_at,omitzero"`
	// RecordedSinceCrash is set once it has then recorded something or parked, which may be short of progress.
	RecordedSinceCrash bool `json:"recorded_since_crash,omitzero"`
	// Round counts the times the run has continued as new.
	Round int `json:"round,omitzero"`
	// Generation counts adoptions and retries. Retired describes the latest of those it left behind.
	Generation int                      `json:"generation,omitzero"`
	Retired    []durabletype.Generation `json:"retired,omitzero"`
	// Interventions holds the latest.
	Interventions []Intervention `json:"interventions,omitzero"`
	// Causes has the Seq of each record whose error a failed run returned. Schema version 1 did not store it.
	Causes []int `json:"causes,omitzero"`
	// FailedUnder is the build under which the run last failed.
	FailedUnder string `json:"failed_under,omitzero"`
	// MayRestart is set while the run may have an unread message that is to start the next run of its uid.
	MayRestart bool `json:"may_restart,omitzero"`
	// HasCallers is set once it has had an update from another run, which its ending must not leave waiting.
	HasCallers bool `json:"has_callers,omitzero"`
	// Owed lists the calls that it has answered, and whose callers a chore has yet to tell.
	Owed []Call `json:"owed,omitempty"`
	// StartedWith counts the messages that it was created with, until it has another that may start the next run.
	StartedWith int `json:"started_with,omitzero"`
	// Previous is the uid that the run before it now has, and Lineage is the ID of its uid's first run, if it is not that itself.
	Previous string `json:"previous,omitzero"`
	Lineage  ID     `json:"lineage,omitzero"`
	// LastResult is of the earlier runs of its uid, or of its schedule, as they were when it was started. OwnCopy is for the next.
	LastResult
	OwnCopy *ResultCopy `json:"own_copy,omitzero"`
	// Schedule is set if that passes the run's result on.
	Schedule string `json:"schedule,omitzero"`
	// TriggeredBy is the schedule whose trigger started the run, if one did.
	TriggeredBy string `json:"triggered_by,omitzero"`
	// Sources are the runs that a fork has its past from.
	Sources []ID `json:"sources,omitzero"`
	// ForkStep is the step that a fork began at. Format 1 did not store it.
	ForkStep   *string `json:"fork_step,omitzero"`
	ForkedFrom string  `json:"forked_from,omitzero"`
}

// Intervention is one as it is stored.
type Intervention struct {
	durabletype.Intervention
	// Failure takes the place of Error, since that goes through the codec.
	Failure Payload `json:"failure,omitzero"`
	// SecondPause is set on the pause of a run that another caller had paused already.
	SecondPause bool `json:"second_pause,omitzero"`
	// Token lets a caller whose acknowledgement was lost recognise its own work.
	Token ID `json:"token"`
}

// TimeLimit is the time that the run was given to finish, or zero.
func (r *Row) TimeLimit() time.Duration {
	if r.GivenTime != 0 || r.Deadline.IsZero() {
		return r.GivenTime
	}
	return r.Deadline.Sub(r.CreatedAt)
}

// ClearDeadline removes the run's deadline, and keeps its [Row.TimeLimit] for a retry or a fork.
func (r *Row) ClearDeadline() { r.GivenTime, r.Deadline = r.TimeLimit(), time.Time{} }

// CancelledOrPaused reports whether the run has a cancel or a pause that its owner must see before it begins another step.
func (r *Row) CancelledOrPaused() bool { return r.Cancel != nil || r.Paused }

// SkipsParentCancel reports whether the run is detached, settled or already cancelled, so that its parent's cancel skips it.
func (r *Row) SkipsParentCancel() bool { return r.Detached || r.Cancel != nil || r.Settled }

// Run is a [Row] with what never changes about it, and with its payloads.
type Run struct {
	Row
	ParentUID string
	StartedBy string
	Labels    map[string]string
	Input     Payload
	Outcome
}

// DerivedID is the same for the same parts, and differs otherwise.
func DerivedID(space ID, parts ...string) ID {
	return uuid.NewSHA1(space, []byte(strings.Join(parts, "\x00")))
}

// Summary describes the run, but for what takes a codec or the fleet to know.
func (r *Run) Summary() durabletype.Summary {
	s := durabletype.Summary{
		UID: r.UID, Workflow: r.Workflow, Queue: r.Queue, Status: Shown(r.Status),
		Version: r.Version, Executor: r.Executor, StartedBy: r.StartedBy, Labels: r.LabelChanges.Apply(r.Labels),
		Priority: r.Priority, Key: r.Key, ParentUID: r.ParentUID, ForkedFrom: r.ForkedFrom, Previous: r.Previous,
		WaitingOn: r.Awaited(), WakeAt: r.WakeAt, Deadline: r.Deadline,
		Paused: r.Paused, Crashes: r.Crashes,
		Round: r.Round, Generation: r.Generation, Retired: slices.Clone(r.Retired),
		CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt,
	}
	if r.Cancel != nil {
		s.Cancel = new(*r.Cancel)
	}
	return s
}

// HasPast reports whether the run may have records, and so work to replay or to clean up.
func (r *Row) HasPast() bool { return r.Epoch > 0 }

// Begun reports whether a worker has claimed the run since it was started, forked or retried. That claim is what a rate limits.
func (r *Row) Begun() bool { return r.HasPast() && !r.Repaired }

// HasChores reports whether something must follow the run's ending that needs other locks than its own and its parent's.
func (r *Row) HasChores() bool {
	return r.EndsChildren || r.MayRestart || r.HasCallers || r.OwesSchedule()
}

// MayGoOn reports whether the run is open, or has failed and so may be retried.
func (r *Row) MayGoOn() bool { return !r.Status.Ended() || r.Status == durabletype.Failed }

// NeedsWorker reports whether the run is open, and no worker is executing it.
func (r *Row) NeedsWorker() bool { return !r.Status.Ended() && r.Status != durabletype.Running }

// Crashed reports whether a worker was lost under the run, and nothing since says where the run stands.
func (r *Row) Crashed() bool { return (r.Crashes > 0 || r.CrashedBeforeStall) && !r.RecordedSinceCrash }

// NoteCrash counts a worker that was lost under the run.
func (r *Row) NoteCrash() {
	r.Crashes++
	r.RecoveredAt, r.RecordedSinceCrash = time.Time{}, false
}

// RestartCount sets Crashes to zero, though the run has made no progress.
func (r *Row) RestartCount() { r.Crashes, r.CrashedBeforeStall = 0, r.Crashed() }

// NoteProgress forgets the workers that were lost under the run.
func (r *Row) NoteProgress() {
	r.Crashes, r.CrashedBeforeStall, r.RecoveredAt, r.RecordedSinceCrash = 0, false, time.Time{}, false
}
