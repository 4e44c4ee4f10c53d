// Package journal indexes a run's records and messages for replay.
package journal

import (
	"maps"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Operation is what the journal knows of one [Key].
type Operation struct {
	Begun    bool
	Failures int
	// Since is the time of the latest retry or timer record.
	Since time.Time
	Done  *store.Record
	// InUse is set while a branch is inside the operation.
	InUse bool
}

// Journal indexes a run's records. An operation leaves it once a branch has been through it, so
// what stays is what replay has not matched.
type Journal struct {
	Operations map[durabletype.Key]*Operation
	// UnmatchedOnce holds the at-most-once steps that began and that no branch has reached, with their Seq.
	UnmatchedOnce map[durabletype.Key]int
	// Cuts holds the paths of the branches that were cut short.
	Cuts map[string]bool
	// Unmatched counts the operations that no branch has reached.
	Unmatched int
	// spare is a closed operation, for the next to reuse.
	spare   *Operation
	LastSeq int
	Bytes   int
}

func New() Journal {
	return Journal{Operations: map[durabletype.Key]*Operation{}, UnmatchedOnce: map[durabletype.Key]int{}}
}

func (j *Journal) at(key durabletype.Key) *Operation {
	op := j.Operations[key]
	if op == nil {
		if op, j.spare = j.spare, nil; op == nil {
			op = &Operation{}
		}
		j.Operations[key] = op
		j.Unmatched++
	}
	return op
}

func (j *Journal) Apply(record *store.Record) {
	j.LastSeq = max(j.LastSeq, record.Seq)
	j.Bytes += record.Size()
	if record.Kind == durabletype.KindCut {
		j.applyCut(record)
		return
	}
	op := j.at(record.Key)
	switch record.Phase {
	case store.PhaseBegun:
		op.Begun = true
		if !op.InUse {
			j.UnmatchedOnce[record.Key] = record.Seq
		}
	case store.PhaseRetry:
		op.Failures++
		op.Since = record.At
	case store.PhaseTimer:
		op.Since = record.At
	case store.PhaseDone:
		op.Done = record
	case store.PhaseReset:
		// What followed from the failure may never be reached now, and that is no renaming.
		maps.DeleteFunc(j.UnmatchedOnce, func(_ durabletype.Key, seq int) bool { return op.Done != nil && seq > op.Done.Seq })
		delete(j.Operations, record.Key)
		j.Unmatched--
	}
}

func (j *Journal) Open(key durabletype.Key) *Operation {
	op := j.at(key)
	op.InUse = true
	j.Unmatched--
	delete(j.UnmatchedOnce, key)
	return op
}

func (j *Journal) Close(key durabletype.Key, op *Operation) {
	delete(j.Operations, key)
	*op, j.spare = Operation{}, op
}

// ForgetBranch excuses a branch that was cut short from reaching its at-most-once steps.
func (j *Journal) ForgetBranch(path string) {
	for key := range j.UnmatchedOnce {
		if key.Within(path) {
			delete(j.UnmatchedOnce, key)
		}
	}
}

func (j *Journal) Full() bool {
	return j.LastSeq >= durabletype.MaxRecords || j.Bytes >= durabletype.MaxHistoryBytes
}

func (j *Journal) applyCut(record *store.Record) {
	var paths []string
	_ = payload.Unmarshal(record.Value, &paths)
	if j.Cuts == nil {
		j.Cuts = map[string]bool{}
	}
	for _, path := range paths {
		j.Cuts[path] = true
	}
}
