package rig

import (
	"context"
	"maps"
	"sync"
)

// Tally counts side effects by name.
type Tally struct {
	mu     sync.Mutex
	counts map[string]int
}

// Add counts one, and returns the new count.
func (t *Tally) Add(name string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[name]++
	return t.counts[name]
}

// Get returns one count.
func (t *Tally) Get(name string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[name]
}

// All returns every count.
func (t *Tally) All() map[string]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.counts)
}

// Step returns a step's function that counts its calls, and returns the count.
func (t *Tally) Step(name string) func(context.Context) (int, error) {
	return func(context.Context) (int, error) { return t.Add(name), nil }
}

// Gate holds steps until a test lets them go.
type Gate struct {
	// Entered gets a value each time that a step reaches the gate.
	Entered chan struct{}
	open    chan struct{}
	// Open lets all steps through, from now on.
	Open func()
}

// NewGate returns a closed gate.
func NewGate() *Gate {
	g := &Gate{Entered: make(chan struct{}, 100_000), open: make(chan struct{})}
	g.Open = sync.OnceFunc(func() { close(g.open) })
	return g
}

// Pass waits until the gate opens, or returns why ctx ended.
func (g *Gate) Pass(ctx context.Context) error {
	g.Entered <- struct{}{}
	select {
	case <-g.open:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
