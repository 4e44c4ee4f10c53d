// Package memory is a store that lives and dies with its process. It is for tests and laptops.
package memory

import (
	"context"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Store keeps runs in memory. Several engines may share one.
type Store struct {
	// turn is the one lock. A transaction holds it from its first batch to its last.
	turn chan struct{}

	runs map[store.ID]*run
	// open is the part of runs that the finders search.
	open   map[store.ID]*run
	byUID  map[string]*run
	chores map[store.ID]*run
	// shelves have only messages.
	shelves   map[store.ID]*run
	sent      map[messageKey]sent
	executors map[string]durabletype.Executor
	queues    map[string]*limitedQueue
	schedules map[string]store.Schedule
	lines     lines
	// bulks has the oldest first.
	bulks []store.Bulk

	jobs      map[store.Lane][]job
	lastJob   int64
	pollers   []chan struct{}
	listeners map[*func([]store.Notice)]struct{}
}

type run struct {
	store.Run
	records   []store.Record
	messages  []store.Message
	keys      []messageKey
	published map[publishedName][]store.Publication
	// fetchedAt is when its job was handed to a worker, if it was.
	fetchedAt time.Time
}

type publishedName struct {
	kind store.PublicationKind
	name string
}

type limitedQueue struct {
	limits durabletype.Limits
	recent []store.Admission
}

// New returns an empty store.
func New() *Store {
	return &Store{
		turn: make(chan struct{}, 1), runs: map[store.ID]*run{}, open: map[store.ID]*run{}, byUID: map[string]*run{}, chores: map[store.ID]*run{},
		executors: map[string]durabletype.Executor{}, queues: map[string]*limitedQueue{}, schedules: map[string]store.Schedule{},
		shelves: map[store.ID]*run{}, sent: map[messageKey]sent{}, lines: lines{byName: map[string]*line{}, nudged: map[string]time.Time{}},
		jobs: map[store.Lane][]job{}, listeners: map[*func([]store.Notice)]struct{}{},
	}
}

// lock takes the store's lock, and returns the function that releases it.
func (s *Store) lock() func() {
	s.turn <- struct{}{}
	return s.unlock
}

func (s *Store) unlock() { <-s.turn }

// now has no monotonic reading, like a database's time.
func now() time.Time { return time.Now().Round(0) }

func (s *Store) find(ref store.Ref) *run {
	if ref.ID == (store.ID{}) {
		return s.byUID[ref.UID]
	}
	return s.runs[ref.ID]
}

// Listen implements [store.Store]. A listener also hears its own engine's notices.
func (s *Store) Listen(ctx context.Context, report func([]store.Notice)) {
	unlock := s.lock()
	s.listeners[&report] = struct{}{}
	unlock()
	report(nil)
	<-ctx.Done()
	defer s.lock()()
	delete(s.listeners, &report)
}

// Beat records that an executor is alive.
func (s *Store) Beat(_ context.Context, x durabletype.Executor) error {
	defer s.lock()()
	x.StartedAt, x.LastSeen = now(), now()
	if known, ok := s.executors[x.ID]; ok {
		x.StartedAt, x.Draining = known.StartedAt, x.Draining || known.Draining
	}
	s.executors[x.ID] = x
	return nil
}

// Leave removes an executor's heartbeat.
func (s *Store) Leave(_ context.Context, id string) error {
	defer s.lock()()
	delete(s.executors, id)
	return nil
}

// RemoveSilent removes the heartbeats that have been silent for too long, and returns their names.
func (s *Store) RemoveSilent(context.Context, time.Duration) (names []string, err error) {
	defer s.lock()()
	for _, x := range s.fleet() {
		if x.Silent {
			names = append(names, x.Name)
			delete(s.executors, x.ID)
		}
	}
	return names, nil
}

func (s *Store) fleet() (executors []durabletype.Executor) {
	for _, x := range s.executors {
		x.Silent, x.Declarations = now().Sub(x.LastSeen) > x.DeadAfter, nil
		executors = append(executors, x)
	}
	slices.SortFunc(executors, func(a, b durabletype.Executor) int { return a.StartedAt.Compare(b.StartedAt) })
	return executors
}

// Declarations implements [store.Inspector].
func (s *Store) Declarations(context.Context) (all []durabletype.Declaration, _ error) {
	defer s.lock()()
	for _, x := range slices.Backward(s.fleet()) {
		if !x.Silent {
			all = append(all, s.executors[x.ID].Declarations...)
		}
	}
	return all, nil
}
