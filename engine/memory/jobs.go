package memory

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// This file does for the memory store what River does for PostgreSQL.

// job is stale once its run has another.
type job struct {
	id       int64
	run      *run
	runID    store.ID
	priority durabletype.Priority
	since    time.Time
}

func (j job) compare(other job) int {
	return cmp.Or(cmp.Compare(other.priority, j.priority), j.since.Compare(other.since), cmp.Compare(j.id, other.id))
}

func (s *Store) addJob(r *run) {
	s.lastJob++
	r.Job, r.fetchedAt = s.lastJob, time.Time{}
	lane, j := store.Lane{Queue: r.Queue, Route: r.Route}, job{r.Job, r, r.ID, r.Priority, r.QueuedAt}
	index, _ := slices.BinarySearchFunc(s.jobs[lane], j, job.compare)
	s.jobs[lane] = slices.Insert(s.jobs[lane], index, j)
	// In a fixed order, one worker would win every job.
	for _, i := range rand.Perm(len(s.pollers)) {
		select {
		case s.pollers[i] <- struct{}{}:
		default:
		}
	}
}

// ReturnFetchedJobs does at once what the sweep would do later for the jobs that a lost worker had fetched. A job too many does no harm.
func (s *Store) ReturnFetchedJobs() {
	defer s.lock()()
	for _, r := range s.open {
		if r.Job != 0 && !r.fetchedAt.IsZero() {
			s.addJob(r)
		}
	}
}

// fetch takes the best job on any of the routes, or returns nil.
func (s *Store) fetch(queue string, routes []string) *job {
	defer s.lock()()
	var best *job
	var from store.Lane
	for _, route := range routes {
		lane := store.Lane{Queue: queue, Route: route}
		for len(s.jobs[lane]) > 0 && s.jobs[lane][0].id != s.jobs[lane][0].run.Job {
			s.jobs[lane] = s.jobs[lane][1:]
		}
		if jobs := s.jobs[lane]; len(jobs) > 0 && (best == nil || jobs[0].compare(*best) < 0) {
			best, from = new(jobs[0]), lane
		}
	}
	if best != nil {
		s.jobs[from], best.run.fetchedAt = s.jobs[from][1:], now()
	}
	return best
}

// Poll delivers the jobs of the poller's queues until ctx ends.
func (s *Store) Poll(ctx context.Context, poller store.Poller) {
	defer s.lock()()
	for queue, slots := range poller.Slots {
		wake := make(chan struct{}, 1)
		s.pollers = append(s.pollers, wake)
		go func() {
			s.poll(ctx, poller, queue, make(chan struct{}, slots), wake)
			defer s.lock()()
			s.pollers = slices.DeleteFunc(s.pollers, func(other chan struct{}) bool { return other == wake })
		}()
	}
}

func (s *Store) poll(ctx context.Context, poller store.Poller, queue string, busy, wake chan struct{}) {
	for ctx.Err() == nil {
		select {
		case busy <- struct{}{}:
		case <-ctx.Done():
			return
		}
		j := s.fetch(queue, poller.Routes)
		for ; j == nil; j = s.fetch(queue, poller.Routes) {
			select {
			case <-wake:
			case <-ctx.Done():
				return
			}
		}
		go func() {
			defer func() { <-busy }()
			poller.Deliver(queue, j.runID, now().Sub(j.since))
		}()
	}
}
