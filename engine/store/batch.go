package store

import (
	"maps"
	"reflect"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Batch is one round trip to a store. The store works through the fields in order, each seeing the
// effects of those before it, and fills in the answers.
type Batch struct {
	// Renames gives locked runs other uids.
	Renames       []Ref
	Inserts       []*Insert
	Appends       []*Append
	Completions   []*Completion
	Handovers     []*Handover
	Locks         []*Lock
	QueueLocks    []*QueueLock
	ScheduleLocks []*ScheduleLock
	LineLocks     []*LineLock

	Unshelvings  []Unshelving
	Moves        []Move
	Deliveries   []Delivery
	Publications []Publication
	Trims        []Trim
	NewRounds    []NewRound
	Saves        []*Save
	// ChoresDone and Chores take locked runs off the list of those with chores, and put them on it.
	ChoresDone, Chores []ID
	QueueSaves         []*QueueLock
	// ScheduleSaves creates schedules or replaces them.
	ScheduleSaves []Schedule
	// NudgesDone names the locked lines whose nudges are all removed.
	NudgesDone               []string
	TicketsGone, TicketSaves []Ticket
	Nudges                   []Nudge
	Lines                    []*Line

	Receipts    []*Receipt
	Histories   []*History
	SignalPages []*SignalPage
	Lookups     []*Lookup
	Fleet       *Fleet

	// Notices reach other processes' listeners when the transaction commits.
	Notices []Notice

	// Unhurried, in a first batch, says that no other caller waits for the transaction. Only its context then limits its time.
	Unhurried bool

	// Now is the store's clock after the last lock was taken. It is zero if none was.
	Now time.Time
}

// OnlyAppends reports whether the batch asks for nothing else.
func (b *Batch) OnlyAppends() bool {
	rest := *b
	rest.Appends = nil
	return len(b.Appends) > 0 && reflect.ValueOf(&rest).Elem().IsZero()
}

// Ref names a run by ID or by UID. To find a run, set only one.
type Ref struct {
	ID  ID
	UID string
}

// Insert creates a run unless its uid exists. A run with a Route that needs no admission gets a job.
type Insert struct {
	Run
	// Delay and Timeout, if not zero, set WakeAt and Deadline from the store's clock.
	Delay, Timeout time.Duration
	// Ticket, if not nil, is stored with the run.
	Ticket *Ticket

	// Created is the answer. If it is set, so is CreatedAt.
	Created bool
}

// Stored returns the run as a store has it once it is Created.
func (in *Insert) Stored() *Run {
	run := in.Run
	run.Labels, run.UpdatedAt, run.QueuedAt = maps.Clone(run.Labels), run.CreatedAt, run.CreatedAt
	if in.Delay != 0 {
		run.WakeAt = run.CreatedAt.Add(in.Delay)
	}
	if in.Timeout != 0 {
		run.Deadline = run.CreatedAt.Add(in.Timeout)
	}
	return &run
}

// Append adds a record to a journal if the run is still at Epoch, and holds the run's lock until
// the commit.
type Append struct {
	Run    ID
	Epoch  int64
	Record *Record // At is filled in.
	// Repeated is set if the record may be stored already, and is then skipped.
	Repeated bool
	// Answers, if not zero, is the token of an update. The record's value is then its reply too, unless it has one.
	Answers ID

	Result AppendResult
}

// AppendResult is a store's answer to an [Append].
type AppendResult uint8

// The results of an append.
const (
	Written AppendResult = iota
	// WrittenInterrupted is Written, on a run for which [Row.CancelledOrPaused] holds.
	WrittenInterrupted
	// Busy means that another transaction holds the run.
	Busy
	// Fenced means that the epoch has moved on.
	Fenced
)

// Completion ends a run that has not been locked, if it is free and its Epoch, Inbox and Detail are still those of Was.
// The store dates it, and takes the run's deadline and executor away.
type Completion struct {
	Was *Row
	// Of Now, the Status, Epoch, Detail and Value are written.
	Now *Save

	Done bool
}

// Handover delivers a message to a running run that has not been locked, on the conditions of a [Completion],
// unless its key has been used. The store dates the message.
type Handover struct {
	// Of Now, the Inbox and Detail are written.
	Was, Now *Row
	Delivery

	Done bool
}

// Lock locks a run and reads its latest state.
type Lock struct {
	Ref

	// Row is nil if the run doesn't exist, or if another transaction holds it.
	Row    *Row
	Exists bool
}

// ScheduleLock locks the schedule of a name or, without one, some of those that are due.
type ScheduleLock struct {
	Name string

	Schedules []Schedule
}

// Save writes a locked run's state.
type Save struct {
	Row
	// NewJob replaces the run's job with a new one. Without it the job stays only if KeepsJob.
	NewJob bool
	// Input replaces the stored one unless it is empty.
	Input Payload
	// Outcome replaces the stored one unless it is empty. An open run has none.
	Outcome
}

// KeepsJob reports whether the run's existing job still stands.
func (s *Save) KeepsJob() bool { return !s.NewJob && s.Route != "" && !s.NeedsAdmission }

// Delivery adds a message to a locked run's inbox.
type Delivery struct {
	// Scope is the [Row.KeyScope] of its key.
	Run, Scope ID
	Message
}

// NewRound clears a locked run's journal and progress for a new round. Its messages in Spent are no longer read,
// but their keys are remembered for seven days.
type NewRound struct {
	Run   ID
	Spent []int
}

// Receipt finds the token of the message that has a key.
type Receipt struct {
	UID, Key  string
	WithReply bool

	// Token and Run are zero if there is no such message. Run is the one that has it, which may be an earlier one of the uid.
	Token, Run ID
	// Reply is the answer to an update, if it has one.
	Reply Payload
}

// History reads what follows a position in a run's journal and inbox. A position of [Skip] reads nothing.
type History struct {
	Run                       ID
	AfterRecord, AfterMessage int
	// MaxRecordBytes, if not zero, has all the records left out if their outcomes are larger than that together.
	MaxRecordBytes int

	RecordBytesLeftOut int
	Records            []Record
	Messages           []Message
}

// InboxBytes measures the history's messages.
func (h *History) InboxBytes() (size int) {
	for _, message := range h.Messages {
		size += message.Size()
	}
	return size
}

// LightBytes is the most that a claim's own transaction reads of a run's input, of its journal, and of its messages.
// Slots bound how many such runs a worker holds. A larger one is read later, if the worker has room for it.
const LightBytes = 1 << 20

// Skip is the position in a [History] that reads nothing.
const Skip = -1

// Lookup reads a run without locking it.
type Lookup struct {
	Ref
	// WithInput and WithValue ask for the payloads that may be large.
	WithInput, WithValue bool
	// MaxInput, if not zero, has a larger input left out.
	MaxInput int

	// InputBytesLeftOut counts only if the input was asked for.
	InputBytesLeftOut int
	Run               *Run // Nil if there is none.
}

// Fleet reads the workers' heartbeats, and the names of the queues that have limits.
type Fleet struct {
	Executors []durabletype.Executor
	// Limited has the limits in force, for each queue that has any.
	Limited map[string]durabletype.Limits
}

// Limits reports whether a queue has limits.
func (f *Fleet) Limits(queue string) bool { return f.Limited[queue] != durabletype.Limits{} }
