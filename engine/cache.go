package engine

import (
	"container/list"
	"sync"
)

const (
	maxCacheBytes = 64 << 20
	// Rough costs in memory of a blocked goroutine and of an indexed message or record.
	branchBytes = 8 << 10
	entryBytes  = 256
)

// cache keeps the executions that parked most recently, so that waking one needs no replay.
type cache struct {
	mu      sync.Mutex
	limit   int
	bytes   int
	entries map[ID]*list.Element
	oldest  list.List
}

type cached struct {
	execution *execution
	bytes     int
}

func newCache(limit int) *cache { return &cache{limit: limit, entries: map[ID]*list.Element{}} }

func (c *cache) put(x *execution, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stale := c.remove(x.id); stale != nil {
		stale.evict()
	}
	c.entries[x.id] = c.oldest.PushBack(cached{x, bytes})
	c.bytes += bytes
	c.trim()
}

// take removes a run's execution, and returns it if it can go on from where it parked.
func (c *cache) take(run *Row) *execution {
	c.mu.Lock()
	defer c.mu.Unlock()
	x := c.remove(run.ID)
	if x != nil && (x.round != run.Round || x.generation != run.Generation) {
		x.evict()
		return nil
	}
	return x
}

// close evicts every execution, now and from now on.
func (c *cache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limit = 0
	c.trim()
}

// trim spares a lone execution whatever its size: it fitted while it ran, and it is the costliest to replay.
func (c *cache) trim() {
	for len(c.entries) > c.limit || len(c.entries) > 1 && c.bytes > maxCacheBytes {
		c.remove(c.oldest.Front().Value.(cached).execution.id).evict()
	}
}

func (c *cache) remove(id ID) *execution {
	element := c.entries[id]
	if element == nil {
		return nil
	}
	delete(c.entries, id)
	entry := c.oldest.Remove(element).(cached)
	c.bytes -= entry.bytes
	return entry.execution
}
