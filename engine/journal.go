package engine

import (
	"maps"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// kindBranch only numbers branches.
const kindBranch durabletype.Kind = "branch"

// Phase is what a [Record] says of its operation.
type Phase string

// The phases.
const (
	// PhaseBegun precedes the only attempt of an at-most-once step.
	PhaseBegun Phase = "begun"
	// PhaseRetry is a failed attempt that another will follow.
	PhaseRetry Phase = "retry"
	// PhaseTimer is the moment from which a wait's timers count.
	PhaseTimer Phase = "timer"
	PhaseDone  Phase = "done"
	// PhaseReset voids the operation's earlier records, so that a retried run does it again.
	PhaseReset Phase = "reset"
)

// Record is one line of a run's journal.
type Record struct {
	// Seq rises with each record of a run. It may have gaps.
	Seq int `json:"seq"`
	durabletype.Key
	Phase Phase `json:"phase"`
	Outcome
	// Message is the Seq of the message that a wait took.
	Message int           `json:"message,omitzero"`
	Took    time.Duration `json:"took,omitzero"`
	At      time.Time     `json:"at"`
}

func (r *Record) size() int { return len(r.Branch) + len(r.Name) + r.Outcome.size() }

// operation is what the journal knows of one [Key].
type operation struct {
	begun    bool
	failures int
	// since is the time of the latest retry or timer record.
	since time.Time
	done  *Record
	// open is set while a branch is inside the operation.
	open bool
}

// journal indexes a run's records. An operation leaves it once a branch has been through it, so
// what stays is what replay has not matched.
type journal struct {
	operations map[durabletype.Key]*operation
	// unmatchedOnce holds the at-most-once steps that began and that no branch has reached, with their Seq.
	unmatchedOnce map[durabletype.Key]int
	// cuts holds the paths of the branches that were cut short.
	cuts map[string]bool
	// unmatched counts the operations that no branch has reached.
	unmatched int
	// spare is a closed operation, for the next to reuse.
	spare   *operation
	lastSeq int
	bytes   int
}

func newJournal() journal {
	return journal{operations: map[durabletype.Key]*operation{}, unmatchedOnce: map[durabletype.Key]int{}}
}

func (j *journal) at(key durabletype.Key) *operation {
	op := j.operations[key]
	if op == nil {
		if op, j.spare = j.spare, nil; op == nil {
			op = &operation{}
		}
		j.operations[key] = op
		j.unmatched++
	}
	return op
}

func (j *journal) apply(record *Record) {
	j.lastSeq = max(j.lastSeq, record.Seq)
	j.bytes += record.size()
	if record.Kind == durabletype.KindCut {
		j.applyCut(record)
		return
	}
	op := j.at(record.Key)
	switch record.Phase {
	case PhaseBegun:
		op.begun = true
		if !op.open {
			j.unmatchedOnce[record.Key] = record.Seq
		}
	case PhaseRetry:
		op.failures++
		op.since = record.At
	case PhaseTimer:
		op.since = record.At
	case PhaseDone:
		op.done = record
	case PhaseReset:
		// What followed from the failure may never be reached now, and that is no renaming.
		maps.DeleteFunc(j.unmatchedOnce, func(_ durabletype.Key, seq int) bool { return op.done != nil && seq > op.done.Seq })
		delete(j.operations, record.Key)
		j.unmatched--
	}
}

func (j *journal) open(key durabletype.Key) *operation {
	op := j.at(key)
	op.open = true
	j.unmatched--
	delete(j.unmatchedOnce, key)
	return op
}

func (j *journal) close(key durabletype.Key, op *operation) {
	delete(j.operations, key)
	*op, j.spare = operation{}, op
}

// forgetBranch excuses a branch that was cut short from reaching its at-most-once steps.
func (j *journal) forgetBranch(path string) {
	for key := range j.unmatchedOnce {
		if key.Within(path) {
			delete(j.unmatchedOnce, key)
		}
	}
}

func (j *journal) full() bool {
	return j.lastSeq >= durabletype.MaxRecords || j.bytes >= durabletype.MaxHistoryBytes
}
