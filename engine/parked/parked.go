// Package parked keeps the executions of waiting runs in memory, within bounds.
package parked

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

// Cache keeps the executions that parked most recently, so that waking one needs no replay.
type Cache struct {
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

func (c *Cache) tierOf(bytes int) *tier {
	if bytes > largeBytes {
		return &c.large
	}
	return &c.small
}

// Entry is an execution in the cache, with the state of its run when it was last claimed.
type Entry struct {
	Execution         *exec.Execution
	id                store.ID
	epoch             int64
	round, generation int
	build             string
	bytes             int
	// InboxBytes is the row's when it parked, at Since.
	InboxBytes int
	Since      time.Time
}

// LastToOwn reports whether nobody has owned a run between its parking here and its new claim.
func (p *Entry) LastToOwn(run *store.Row) bool { return p.epoch+2 == run.Epoch }

// NewCache returns a cache of at most limit executions of each size.
func NewCache(limit int) *Cache { return &Cache{limit: limit, entries: map[store.ID]*list.Element{}} }

// Put adds the execution of a run that has parked, which holds about so many bytes.
func (c *Cache) Put(run *store.Row, x *exec.Execution, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stale := c.remove(run.ID); stale != nil {
		stale.Execution.Evict()
	}
	tier := c.tierOf(bytes)
	c.entries[run.ID] = tier.PushBack(&Entry{x, run.ID, run.Epoch, run.Round, run.Generation, run.Build, bytes, run.InboxBytes, time.Now()})
	tier.bytes += bytes
	c.trim()
}

// Take removes a run's execution, and returns it if it can go on from where it parked.
func (c *Cache) Take(run *store.Row) *Entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.remove(run.ID)
	if p != nil && (p.round != run.Round || p.generation != run.Generation || p.build != run.Build ||
		p.build == store.Rehearsed && !p.LastToOwn(run)) {
		p.Execution.Evict()
		return nil
	}
	return p
}

// Close evicts every execution, now and from now on.
func (c *Cache) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limit = 0
	c.trim()
}

func (c *Cache) trim() {
	c.trimTier(&c.small, maxSmallBytes)
	c.trimTier(&c.large, maxLargeBytes)
}

// trimTier keeps a lone execution whatever its size: it fitted while it ran, and it is the costliest to replay.
func (c *Cache) trimTier(t *tier, maxBytes int) {
	for t.Len() > c.limit || t.Len() > 1 && t.bytes > maxBytes {
		c.remove(t.Front().Value.(*Entry).id).Execution.Evict()
	}
}

func (c *Cache) remove(id store.ID) *Entry {
	element := c.entries[id]
	if element == nil {
		return nil
	}
	delete(c.entries, id)
	p := element.Value.(*Entry)
	tier := c.tierOf(p.bytes)
	tier.Remove(element)
	tier.bytes -= p.bytes
	return p
}
