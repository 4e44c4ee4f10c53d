package engine

import (
	"slices"
	"sync"
)

// hub tells this process's goroutines about topics. A notice is only a hint to go and look:
// every subscriber also polls.
type hub struct {
	mu          sync.Mutex
	subscribers map[Topic][]subscription
}

// subscription carries a run's outcome when it ended in this process, and nil otherwise.
type subscription chan *Outcome

func (h *hub) subscribe(topics ...Topic) subscription {
	sub := make(subscription, 1)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.subscribers == nil {
		h.subscribers = map[Topic][]subscription{}
	}
	for _, topic := range topics {
		h.subscribers[topic] = append(h.subscribers[topic], sub)
	}
	return sub
}

func (h *hub) unsubscribe(sub subscription, topics ...Topic) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, topic := range topics {
		rest := slices.DeleteFunc(h.subscribers[topic], func(other subscription) bool { return other == sub })
		if len(rest) == 0 {
			delete(h.subscribers, topic)
		} else {
			h.subscribers[topic] = rest
		}
	}
}

func (h *hub) publish(topic Topic, outcome *Outcome) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, sub := range h.subscribers[topic] {
		offer(sub, outcome)
	}
}

// hear takes what a store's listener reports.
func (h *hub) hear(topics []Topic) {
	for _, topic := range topics {
		h.publish(topic, nil)
	}
	if topics != nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, subs := range h.subscribers {
		for _, sub := range subs {
			offer(sub, nil)
		}
	}
}

// offer sends unless the channel already has something to say.
func offer[T any](channel chan T, value T) {
	select {
	case channel <- value:
	default:
	}
}
