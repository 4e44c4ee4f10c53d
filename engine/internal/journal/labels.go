package journal

import (
	"maps"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// A mark that sets labels is matched like a publication. Labels are stored in clear, so its digest is the changes themselves.

// LabelsMark returns the name and the digest of the mark that makes some changes.
func LabelsMark(changes store.LabelChanges) (name, digest string) {
	return LabelsPrefix + strings.Join(slices.Sorted(maps.Keys(changes)), ","), string(store.PlainValue(changes).Value)
}

// SetsLabels reports whether an operation is such a mark.
func SetsLabels(key durabletype.Key) bool {
	return key.Kind == durabletype.KindMark && strings.HasPrefix(key.Name, LabelsPrefix)
}

// LabelChanges returns what a loaded operation did to the run's labels, if anything.
func (op *Operation) LabelChanges() (changes store.LabelChanges) {
	var digest string
	if SetsLabels(op.Key) && op.Done != nil && payload.Unmarshal(op.Done.Value, &digest) == nil {
		_ = payload.Unmarshal(store.Payload(digest), &changes)
	}
	return changes
}

func (j *Journal) indexLabels(op *Operation) {
	for label := range op.LabelChanges() {
		put(&j.lastSets, LabelsPrefix+label, op)
	}
}

// LaterLabel returns the last recorded operation that sets a label, if the code has yet to reach that.
func (j *Journal) LaterLabel(label string) *Operation {
	return j.LaterSet(&Operation{Key: durabletype.Key{Name: LabelsPrefix + label}})
}
