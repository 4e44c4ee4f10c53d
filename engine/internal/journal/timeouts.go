package journal

import (
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// timeouts follows the waits at the journal's end that began or timed out, with no other record among or after them.
type timeouts struct {
	// keys has one entry for each of their records, and from is the Seq of the first.
	keys []durabletype.Key
	from int
	// topics has those of the signals that each would have taken, once the code has said.
	topics map[durabletype.Key][]string
}

func (t *timeouts) apply(record *store.Record) {
	if record.Name == Sleep || record.Phase != store.PhaseTimer && !TimedOut(record) {
		t.keys, t.topics = t.keys[:0], nil
		return
	}
	if len(t.keys) == 0 {
		t.from = record.Seq
	}
	t.keys = append(t.keys, record.Key)
}

// NoteTimeout notes that a wait for signals has timed out, and would take one if it began again.
func (j *Journal) NoteTimeout(done *store.Record, topics []string) {
	if t := &j.timeouts; len(t.keys) > 0 && done.Seq >= t.from {
		put(&t.topics, done.Key, topics)
	}
}

// Timeout is a noted wait.
type Timeout struct {
	Key    durabletype.Key
	Topics []string
}

// LastTimeouts returns the noted waits that no other record follows, the latest first.
func (j *Journal) LastTimeouts() (last []Timeout) {
	var seen map[durabletype.Key]bool
	for _, key := range slices.Backward(j.timeouts.keys) {
		if j.timeouts.topics[key] == nil {
			break
		}
		if !seen[key] {
			put(&seen, key, true)
			last = append(last, Timeout{key, j.timeouts.topics[key]})
		}
	}
	return last
}
