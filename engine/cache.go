package engine

import (
	"container/list"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/store"
)

const (
	maxSmallBytes, maxLargeBytes = 64 << 20, 192 << 20
	// An execution of over largeBytes is large. It is costly to replay, so no number of small ones may push it out.
	largeBytes = 8 << 20
)

// cache keeps the executions that parked most recently, so that waking one needs no replay.
type cache struct {
	mu           sync.Mutex
	limit        int
	entries      map[store.ID]*list.Element
	small, large tier
}

// tier is the executions of one size, oldest first.
type tier struct {
	list.List
	bytes int
}

func (c *cache) tierOf(bytes int) *tier {
	if bytes > largeBytes {
		return &c.large
	}
	return &c.small
}

// parked is an execution in the cache, with the state of its run when it was last claimed.
type parked struct {
	execution         *exec.Execution
	id                store.ID
	epoch             int64
	round, generation int
	build             string
	bytes             int
	// inboxBytes is the row's InboxBytes when it parked.
	inboxBytes int
	since      time.Time
}

// lastToOwn reports whether nobody has owned a run between its parking here and its new claim.
func (p *parked) lastToOwn(run *store.Row) bool { return p.epoch+2 == run.Epoch }

func newCache(limit int) *cache { return &cache{limit: limit, entries: map[store.ID]*list.Element{}} }

func (c *cache) put(run *store.Row, x *exec.Execution, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stale := c.remove(run.ID); stale != nil {
		stale.execution.Evict()
	}
	tier := c.tierOf(bytes)
	c.entries[run.ID] = tier.PushBack(&parked{x, run.ID, run.Epoch, run.Round, run.Generation, run.Build, bytes, run.InboxBytes, time.Now()})
	tier.bytes += bytes
	c.trim()
}

// take removes a run's execution, and returns it if it can go on from where it parked.
func (c *cache) take(run *store.Row) *parked {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.remove(run.ID)
	if p != nil && (p.round != run.Round || p.generation != run.Generation || p.build != run.Build ||
		p.build == store.Rehearsed && !p.lastToOwn(run)) {
		p.execution.Evict()
		return nil
	}
	return p
}

// close evicts every execution, now and from now on.
func (c *cache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limit = 0
	c.trim()
}

func (c *cache) trim() {
	c.trimTier(&c.small, maxSmallBytes)
	c.trimTier(&c.large, maxLargeBytes)
}

// trimTier keeps a lone execution whatever its size: it fitted while it ran, and it is the costliest to replay.
func (c *cache) trimTier(t *tier, maxBytes int) {
	for t.Len() > c.limit || t.Len() > 1 && t.bytes > maxBytes {
		c.remove(t.Front().Value.(*parked).id).execution.Evict()
	}
}

func (c *cache) remove(id store.ID) *parked {
	element := c.entries[id]
	if element == nil {
		return nil
	}
	delete(c.entries, id)
	p := element.Value.(*parked)
	tier := c.tierOf(p.bytes)
	tier.Remove(element)
	tier.bytes -= p.bytes
	return p
}
