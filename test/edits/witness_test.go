package edits

import (
	"fmt"
	"sync"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// witness knows which operation each record was written for, which the engine doesn't.
type witness struct {
	mu sync.Mutex
	// in has the operation that each branch is in.
	in map[string]*op
	// keys has the key of each operation's records, and order the ids of those that have any, oldest first.
	keys     map[int]durabletype.Key
	order    []int
	finished map[int]bool
	calls    map[int]int
	faults   []string
}

func newWitness() *witness {
	return &witness{in: map[string]*op{}, keys: map[int]durabletype.Key{}, finished: map[int]bool{}, calls: map[int]int{}}
}

func (w *witness) enter(branch string, o *op) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.in[branch] = o
}

func (w *witness) call(o *op) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.calls[o.id]++; w.finished[o.id] || o.kind == once && w.calls[o.id] > 1 {
		w.faults = append(w.faults, fmt.Sprintf("%v was called again", o))
	}
}

// saw takes in a record of the run, as it commits.
func (w *witness) saw(record *store.Record) {
	w.mu.Lock()
	defer w.mu.Unlock()
	o := w.in[record.Branch]
	if record.Kind == "cut" || record.Kind == "verdict" || record.Kind == durabletype.KindWait && o != nil && o.kind == child {
		return
	}
	for id, key := range w.keys {
		if key == record.Key { // A step that was moved goes on under its old key.
			w.finished[id] = w.finished[id] || record.Phase == store.PhaseDone
			if o != nil && o.id != id && key.Kind != durabletype.KindStep {
				w.faults = append(w.faults, fmt.Sprintf("%v went on with the record of %d", o, id))
			}
			return
		}
	}
	if _, recorded := w.keys[o.id]; recorded {
		w.faults = append(w.faults, fmt.Sprintf("%v was done again", o))
	}
	w.keys[o.id], w.order, w.finished[o.id] = record.Key, append(w.order, o.id), record.Phase == store.PhaseDone
}

// verdict lists what went wrong in a run that has completed under a program. An operation that has no record of
// its own must have been answered by another's.
func (w *witness) verdict(p program) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	p.walk("", false, func(o *op, _ string, optional bool) {
		if _, recorded := w.keys[o.id]; !recorded && !optional && o.kind != parallel && o.kind != background {
			w.faults = append(w.faults, fmt.Sprintf("%v was given another's record", o))
		}
	})
	return w.faults
}

// where has the id of the operation that each unfinished branch is in.
func (w *witness) where() map[string]int {
	ids := map[string]int{}
	for branch, o := range w.in {
		if o != nil {
			ids[branch] = o.id
		}
	}
	return ids
}
