package journal

import (
	"cmp"
	"iter"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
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
