// Package journal indexes a run's records and messages for replay.
package journal

import (
	"cmp"
	"iter"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Standing says whether the code must reach a recorded operation.
type Standing uint8

const (
	// Required operations must all be reached before the run does anything new.
	Required Standing = iota
	// Dropped operations were passed over by changed code. They still answer if it reaches them later.
	Dropped
	// Optional operations followed from a failure that was retried, so the code may now take another way.
	Optional
	// Ignorable operations only steer replay, and later code is free to leave them out.
	Ignorable
)

// Operation is what the journal knows of one [durabletype.Key].
type Operation struct {
	durabletype.Key
	// Seq is that of its first record, and zero while it has none.
	Seq int
	// Place orders it among its branch's operations as the code does. It is Seq, unless a verdict moved it.
	Place    float64
	Standing Standing
	// Digest is a wait's durations or a hash of what was published. It is empty if none was stored.
	Digest string

	// Begun is set once an at-most-once step has been recorded as begun.
	Begun    bool
	Failures int
	// Since is the time of the latest retry or timer record.
	Since time.Time
	// AskedDelay is what the error of a step's latest retry asked for. Started is when its total time began, if that is recorded.
	AskedDelay time.Duration
	Started    time.Time
	// Done is its final record, until a branch has been through it. Finished stays set after that.
	Done     *store.Record
	Finished bool

	// Redo is set from when a retry resets it until it has an outcome again.
	Redo bool

	// Reached is set once a branch has entered it.
	Reached bool
	// loaded is set if it was read from the store before any branch reached it.
	loaded bool
}

// Journal indexes a run's records. An operation leaves it once a branch has been through it, so
// what stays is what replay has not matched.
type Journal struct {
	// Pending counts the required operations that no branch has reached.
	Pending int
	// Cuts holds the paths of the branches that were cut short.
	Cuts map[string]bool
	// LastSeq is that of the last record, and LastOperation that of the last which is no verdict or acceptance.
	LastSeq, LastOperation int
	Bytes                  int
	// Inherited is the Seq up to which records may be other builds'. Only those can have a former name.
	Inherited int
	// LastStanding is that of the operation that a branch was last through.
	LastStanding Standing
	// FormerUIDs are those of the runs from which a fork has records. Names may have been made from them.
	FormerUIDs []string

	// build is that of the code which replays the journal, if any does.
	uid, build string
	// forkedAt is the Seq of the verdict that follows what a fork has from its source.
	forkedAt int
	// underWay is that verdict's [Amendment.UnderWay].
	underWay   map[int]int
	coder      payload.Coder
	operations map[durabletype.Key]*Operation
	// loaded holds, by Seq, the operations that replay is to reach.
	loaded []*Operation
	// spare is a closed operation, for the next to reuse.
	spare *Operation
	// accepted has the Seq at which each doubt was accepted.
	accepted map[string]int
	// places are those that a verdict gave to operations with no record yet.
	places map[durabletype.Key]float64
	// taken counts the records that moved steps have taken from other branches, by the key of the first.
	taken map[durabletype.Key]taking
	// ticks counts the starts and joins of branches.
	ticks int
	index
	retry    retryState
	timeouts timeouts
	cancels  cancels
}

// New returns an empty journal for a run, which reads digests and verdicts with coder.
func New(coder payload.Coder, uid, build string) Journal {
	return Journal{coder: coder, uid: uid, build: build, operations: map[durabletype.Key]*Operation{}}
}

// Load takes in records that were read from the store. Its error is that of a verdict which can't be read.
func (j *Journal) Load(records []store.Record) error {
	for i := range records {
		record := &records[i]
		if record.Phase != store.PhaseReset {
			j.excuseFollowers()
		}
		if record.Kind == durabletype.KindVerdict {
			var amendment Amendment
			if err := j.coder.Decode(record.Value, &amendment); err != nil {
				return err
			}
			if j.Amend(&amendment); amendment.FormerUIDs != nil {
				j.FormerUIDs, j.forkedAt, j.underWay = amendment.FormerUIDs, record.Seq, amendment.UnderWay
			}
		}
		j.Apply(record)
	}
	if len(records) > 0 {
		j.excuseFollowers()
		j.reindex()
	}
	return nil
}

// Apply takes in a record that has just been committed.
func (j *Journal) Apply(record *store.Record) {
	j.LastSeq = max(j.LastSeq, record.Seq)
	j.Bytes += record.Size()
	switch record.Kind {
	case durabletype.KindVerdict:
	case durabletype.KindAccepted:
		put(&j.accepted, record.Name, record.Seq)
	case durabletype.KindCut:
		var paths []string
		_ = payload.Unmarshal(record.Value, &paths)
		for _, path := range paths {
			put(&j.Cuts, path, true)
		}
	default:
		if record.Phase == store.PhaseSet {
			j.noteSetInStep(record)
			return
		}
		j.LastOperation = max(j.LastOperation, record.Seq)
		j.timeouts.apply(record)
		j.cancels.apply(record)
		if record.Phase == store.PhaseVoid {
			j.void(record.Key)
		} else {
			j.applyTo(j.recorded(record), record)
		}
	}
}

// void forgets an operation, so that its key is free again.
func (j *Journal) void(key durabletype.Key) {
	if op := j.operations[key]; op != nil && !op.Reached {
		j.setStanding(op, Optional)
		op.Reached = true
		delete(j.operations, key)
		delete(j.places, key)
	}
}

// recorded returns a record's operation, which may be new to the journal.
func (j *Journal) recorded(record *store.Record) *Operation {
	op := j.operations[record.Key]
	if op == nil {
		op = &Operation{Key: record.Key, loaded: true}
		j.operations[record.Key], j.loaded = op, append(j.loaded, op)
		j.Pending++
	}
	if op.Seq == 0 {
		op.Seq, op.Place = record.Seq, cmp.Or(j.places[record.Key], float64(record.Seq))
		if steersOnly(record.Key) {
			j.setStanding(op, Ignorable)
		}
	}
	return op
}

func (j *Journal) applyTo(op *Operation, record *store.Record) {
	if (op.loaded || op.Kind == durabletype.KindStep) && holdsDigest(record) {
		_ = j.coder.Decode(record.Value, &op.Digest) // The library's first version stored none.
	}
	switch record.Phase {
	case store.PhaseBegun:
		op.Begun = true
	case store.PhaseStarted:
		op.Started = record.At
	case store.PhaseRetry:
		op.Failures++
		if op.Since, op.AskedDelay = record.At, 0; record.Value != "" {
			_ = payload.Unmarshal(record.Value, &op.AskedDelay)
		}
	case store.PhaseTimer:
		op.Since = record.At
	case store.PhaseDone:
		op.Done, op.Finished = record, true
	case store.PhaseReset:
		j.reset(op, record.Seq)
		return
	}
	j.retry.apply(op, record)
	if op.Standing == Optional {
		j.setStanding(op, Required)
	}
}

func (j *Journal) setStanding(op *Operation, standing Standing) {
	if op.Standing == Ignorable {
		return
	}
	if !op.Reached && op.Standing == Required {
		j.Pending--
	}
	if op.Standing = standing; !op.Reached && standing == Required {
		j.Pending++
	}
}

// Find returns the operation of a key if no branch has been through it, and otherwise nil.
func (j *Journal) Find(key durabletype.Key) *Operation { return j.operations[key] }

// Loaded returns, by Seq, the operations that were read from the store.
func (j *Journal) Loaded() []*Operation { return j.loaded }

// Len counts the operations that no branch has been through.
func (j *Journal) Len() int { return len(j.operations) }

// open returns the operation that a branch is entering. It has no Seq if it is new.
func (j *Journal) open(key durabletype.Key) *Operation {
	op := j.operations[key]
	if op == nil {
		if op, j.spare = j.spare, nil; op == nil {
			op = &Operation{}
		}
		op.Key, j.operations[key] = key, op
	} else if op.Standing == Required {
		j.Pending--
	}
	op.Reached = true
	return op
}

// close forgets an operation that a branch has been through.
func (j *Journal) close(op *Operation) {
	j.LastStanding = op.Standing
	delete(j.operations, op.Key)
	if op.Done = nil; !op.loaded {
		*op, j.spare = Operation{}, op
	}
}

// Unreached yields the recorded operations that no branch has reached, in no order.
func (j *Journal) Unreached() iter.Seq[*Operation] {
	return func(yield func(*Operation) bool) {
		for _, op := range j.operations {
			if !op.Reached && !yield(op) {
				return
			}
		}
	}
}

// AcceptedAt returns the Seq at which an operator last accepted a doubt, or zero.
func (j *Journal) AcceptedAt(doubt string) int { return j.accepted[doubt] }

// Full reports whether the journal has reached one of its limits.
func (j *Journal) Full() bool {
	return j.LastSeq >= durabletype.MaxRecords || j.Bytes >= durabletype.MaxHistoryBytes
}

// put sets an entry of a map that is made when it is first needed. Most runs need none of them.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
