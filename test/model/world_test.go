package model

import (
	"fmt"
	"slices"
	"sync"

	"github.com/datalayer/datalayer-durable/durable"
)

var errDeclined = &durable.Error{Code: "DECLINED"}

// world is what steps act on. The model and the library each have their own.
type world struct {
	mu sync.Mutex
	// calls counts the calls of each step of each uid, and keys those with each step key.
	calls, keys map[string]int
	effects     []string
}

func newWorld() *world { return &world{calls: map[string]int{}, keys: map[string]int{}} }

// call is every step's function. No two calls return the same value.
func (w *world) call(uid, step, key, given string, fails []int) (string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	name := uid + ":" + step
	w.calls[name]++
	w.keys[key]++
	value := fmt.Sprint(name, "#", w.calls[name])
	w.effects = append(w.effects, fmt.Sprintf("call %s, use %d of its key, given %q", value, w.keys[key], given))
	if slices.Contains(fails, w.calls[name]) {
		return "", errDeclined
	}
	return value, nil
}

// witness notes that something has happened, however often it is told.
func (w *world) witness(fact string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.effects, fact) {
		w.effects = append(w.effects, fact)
	}
}

func (w *world) log() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.effects)
}
