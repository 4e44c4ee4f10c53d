package journal

import (
	"cmp"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Placed is a record, and where the code has it among the others.
type Placed struct {
	store.Record
	Place float64
}

func isVerdict(r store.Record) bool { return r.Kind == durabletype.KindVerdict }

// InCodeOrder returns a history's records, but for its verdicts, in the order that those gave them.
func InCodeOrder(coder payload.Coder, records []store.Record) ([]Placed, error) {
	j := New(coder)
	if err := j.Load(records); err != nil {
		return nil, err
	}
	var placed []Placed
	for _, record := range records {
		if op := j.Find(record.Key); op != nil && op.Place != float64(op.Seq) {
			placed = append(placed, Placed{record, op.Place})
		} else if !isVerdict(record) {
			placed = append(placed, Placed{record, float64(record.Seq)})
		}
	}
	slices.SortStableFunc(placed, func(a, b Placed) int { return cmp.Compare(a.Place, b.Place) })
	return placed, nil
}

// WithVerdicts makes a history of some of another's records, by adding what that one's verdicts say of them.
func WithVerdicts(coder payload.Coder, some, all []store.Record) ([]store.Record, error) {
	if len(some) == 0 {
		return nil, nil
	}
	has := map[durabletype.Key]bool{}
	for _, record := range some {
		has[record.Key] = true
	}
	for _, record := range all {
		if !isVerdict(record) {
			continue
		}
		var amendment Amendment
		err := coder.Decode(record.Value, &amendment)
		if err != nil {
			return nil, err
		}
		amendment.Places = slices.DeleteFunc(amendment.Places, func(p Placement) bool { return !has[p.Key] })
		if record.Value, err = coder.Encode(amendment); err != nil {
			return nil, err
		}
		some = append(some, record)
	}
	slices.SortFunc(some, func(a, b store.Record) int { return cmp.Compare(a.Seq, b.Seq) })
	return some, nil
}
