package steps

import (
	"slices"
	"sync"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// maxUnstored is the size of the stream items that may wait for a write, beside those that are in one.
const maxUnstored = 1 << 20

// ErrReturned refuses a publication through the context of a step that is over.
var ErrReturned = durabletype.ErrMisuse.Withf("the step that this context came from has returned")

// Publisher stores, in order, what one call of a step's function publishes. The step doesn't wait for stream items:
// a write begins as soon as there is one, and those that arrive meanwhile share the next.
type Publisher struct {
	key   durabletype.Key
	write func(*store.Record, []store.Publication) error

	mu      sync.Mutex
	written sync.Cond
	waiting []store.Publication
	bytes   int
	// added and done count the stream items that it has been given, and those whose write is over.
	added, done int
	// err is that of the first such write to fail. Nothing is stored after it, so that a stream has no gap.
	err    error
	closed bool
	// states has the names that the step has set.
	states []string
}

// NewPublisher returns the publisher of a step. write commits items together with a record, which may be nil.
func NewPublisher(key durabletype.Key, write func(*store.Record, []store.Publication) error) *Publisher {
	p := &Publisher{key: key, write: write}
	p.written.L = &p.mu
	return p
}

// Append takes stream items. It waits for their write if asked to, or if too many are unstored. Its error may be that of an earlier write.
func (p *Publisher) Append(items []store.Publication, wait bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return ErrReturned
	} else if p.err != nil || len(items) == 0 {
		return p.err
	}
	if p.added == p.done {
		go p.writeAll()
	}
	p.waiting, p.added = append(p.waiting, items...), p.added+len(items)
	if p.bytes += store.SizeOfAll(items); wait || p.bytes > maxUnstored {
		return p.await()
	}
	return nil
}

// Set stores a state or the step's progress. Either may say how far a stream has come, so it follows what has been appended.
func (p *Publisher) Set(item store.Publication) error {
	record, err := p.beforeSet(&item)
	if err != nil {
		return err
	}
	return p.write(record, []store.Publication{item})
}

// beforeSet returns the record that goes with the first setting of a state, so that a Set which is later added
// ahead of the step leaves its value alone.
func (p *Publisher) beforeSet(item *store.Publication) (*store.Record, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch err := p.await(); {
	case p.closed:
		return nil, ErrReturned
	case err != nil || item.Kind != store.PublishedState || slices.Contains(p.states, item.Name):
		return nil, err
	}
	p.states = append(p.states, item.Name)
	return &store.Record{Key: p.key, Phase: store.PhaseSet, Outcome: store.PlainValue(item.Name)}, nil
}

// Close returns once all that has been appended is stored.
func (p *Publisher) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	return p.await()
}

func (p *Publisher) await() error {
	for upTo := p.added; p.done < upTo; {
		p.written.Wait()
	}
	return p.err
}

func (p *Publisher) writeAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.done < p.added {
		items, err := p.waiting, p.err
		if p.waiting, p.bytes = nil, 0; err == nil {
			p.mu.Unlock()
			err = p.write(nil, items)
			p.mu.Lock()
		}
		p.err, p.done = err, p.done+len(items)
		p.written.Broadcast()
	}
}
