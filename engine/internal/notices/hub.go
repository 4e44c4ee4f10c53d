// Package notices passes notices to the goroutines of one process that wait for them.
package notices

import (
	"slices"
	"sync"

	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/async"
)

// Hub passes notices to their subscribers. A notice is only a hint to go and look:
// every subscriber also polls.
type Hub struct {
	mu          sync.Mutex
	subscribers map[store.Notice][]Subscription
}

// Subscription carries a run's outcome when it ended in this process, and nil otherwise.
type Subscription chan *store.Outcome

// Subscribe returns a channel that gets a value after any of the notices.
func (h *Hub) Subscribe(notices ...store.Notice) Subscription {
	sub := make(Subscription, 1)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.subscribers == nil {
		h.subscribers = map[store.Notice][]Subscription{}
	}
	for _, notice := range notices {
		h.subscribers[notice] = append(h.subscribers[notice], sub)
	}
	return sub
}

// Unsubscribe undoes Subscribe.
func (h *Hub) Unsubscribe(sub Subscription, notices ...store.Notice) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, notice := range notices {
		rest := slices.DeleteFunc(h.subscribers[notice], func(other Subscription) bool { return other == sub })
		if len(rest) == 0 {
			delete(h.subscribers, notice)
		} else {
			h.subscribers[notice] = rest
		}
	}
}

// Publish never blocks.
func (h *Hub) Publish(notice store.Notice, outcome *store.Outcome) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, sub := range h.subscribers[notice] {
		async.Offer(sub, outcome)
	}
}

// Hear takes what a store's listener reports.
func (h *Hub) Hear(notices []store.Notice) {
	for _, notice := range notices {
		h.Publish(notice, nil)
	}
	if notices != nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for notice, subs := range h.subscribers {
		if notice.Kind == store.QueueMayAdmit {
			continue // One task looks for all the queues.
		}
		for _, sub := range subs {
			async.Offer(sub, nil)
		}
	}
}
