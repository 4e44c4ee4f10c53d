package exec

import "github.com/datalayer/datalayer-durable/engine/store"

// Labels returns those of the round's start, with what the branch has set, and what those above it had when they started it.
// What other branches set is left out, since that depends on timing. Any goroutine may call it.
func (b *Branch) Labels() map[string]string {
	if own := b.labels.Load(); own != nil {
		return *own
	}
	return b.x.identity.Labels
}

// Relabel notes labels that the branch has set.
func (b *Branch) Relabel(changes store.LabelChanges) { b.labels.Store(new(changes.Apply(b.Labels()))) }

// SetsLater reports whether the run has set a label at a place that its replay has yet to come to. It needs no Begin.
func (b *Branch) SetsLater(label string) bool {
	b.x.mu.Lock()
	defer b.x.mu.Unlock()
	return b.IsAhead(b.x.journal.LaterLabel(label))
}
