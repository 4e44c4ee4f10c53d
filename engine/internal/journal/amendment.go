package journal

import (
	"cmp"
	"iter"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Amendment is what a verdict changes in how the records before it are read. It names recorded operations by Seq.
type Amendment struct {
	// Change says, for people, how the code differed. Only a rehearsal's verdict has it.
	Change string `json:"change,omitzero"`
	// Drop, Excuse and Keep make operations [Dropped], [Optional] and [Required].
	Drop   []int `json:"drop,omitzero"`
	Excuse []int `json:"excuse,omitzero"`
	Keep   []int `json:"keep,omitzero"`
	// Digests replaces those of operations whose duration or value the code has changed.
	Digests map[int]string `json:"digests,omitzero"`
	// Places moves operations, recorded or yet to be, to where the code has them.
	Places []Placement `json:"places,omitzero"`
	// Retry is set in the verdict that says which records followed from the failures that a retry has reset.
	Retry *Retry `json:"retry,omitzero"`
	// FormerUIDs are those of the runs from which a fork has records.
	FormerUIDs []string `json:"former_uids,omitzero"`
	// UnderWay has, for each of a fork's operations that began before an earlier record was written, the Seq of the first such record.
	// The records' times don't say, since they are all the fork's.
	UnderWay map[int]int `json:"under_way,omitzero"`
}

// Record returns the verdict's record.
func (a *Amendment) Record(coder payload.Coder, name string, seq int) (store.Record, error) {
	value, err := coder.Encode(a)
	key := durabletype.Key{Kind: durabletype.KindVerdict, Name: name, Occurrence: seq}
	return store.Record{Seq: seq, Key: key, Phase: store.PhaseDone, Outcome: store.Outcome{Value: value}}, err
}

// Restate adds all that earlier verdicts have said of an operation, for a fork in which its first record has a Seq.
func (a *Amendment) Restate(op *Operation, seq int) {
	switch op.Standing {
	case Dropped:
		a.Drop = append(a.Drop, seq)
	case Optional:
		a.Excuse = append(a.Excuse, seq)
	}
	if op.Place != float64(seq) {
		a.Places = append(a.Places, Placement{op.Key, op.Place})
	}
	if isPublication(op.Key) {
		a.Digests[seq] = "" // What was published may hold the uid.
	} else if FoundByDigest(op.Key) {
		a.Digests[seq] = op.Digest
	}
}

// CopiedSince reports whether a fork has a record from its source and, if so, the Seq of the first record since its operation began.
func (j *Journal) CopiedSince(record *store.Record) (seq int, copied bool) {
	return cmp.Or(j.underWay[record.Seq], record.Seq), record.Seq < j.forkedAt
}

// KeepRecord is the record of an amendment that only keeps and moves operations, and so holds nothing for a codec to hide.
func (a *Amendment) KeepRecord() *store.Record {
	return &store.Record{Key: durabletype.Key{Kind: durabletype.KindVerdict, Name: "reached"}, Phase: store.PhaseDone, Outcome: store.PlainValue(a)}
}

// Placement gives an operation its [Operation.Place].
type Placement struct {
	durabletype.Key
	Place float64 `json:"place"`
}

// Amend applies a verdict to operations that no branch has reached.
func (j *Journal) Amend(a *Amendment) {
	for standing, seqs := range [][]int{Required: a.Keep, Dropped: a.Drop, Optional: a.Excuse} {
		for _, seq := range seqs {
			if op := j.bySeq(seq); op != nil {
				j.setStanding(op, Standing(standing))
			}
		}
	}
	for seq, digest := range a.Digests {
		if op := j.bySeq(seq); op != nil {
			op.Digest = digest
		}
	}
	if a.Retry != nil {
		j.amendRetry(a.Retry)
	}
	if a.Change != "" {
		j.places = nil // They were for the code that the last rehearsal saw.
	}
	for _, placement := range a.Places {
		if op := j.operations[placement.Key]; op != nil {
			op.Place = placement.Place
		} else {
			put(&j.places, placement.Key, placement.Place)
		}
	}
}

// IgnoreDigests has operations match whatever the code's duration or value, which may differ on each replay.
func (j *Journal) IgnoreDigests(seqs iter.Seq[int]) {
	for seq := range seqs {
		j.Amend(&Amendment{Digests: map[int]string{seq: ""}})
	}
	j.reindex()
}

func (j *Journal) bySeq(seq int) *Operation {
	if at, found := slices.BinarySearchFunc(j.loaded, seq, func(op *Operation, seq int) int { return cmp.Compare(op.Seq, seq) }); found {
		return j.loaded[at]
	}
	return nil
}
