// Package recovery knows which workers are alive, and what becomes of a dead worker's runs.
package recovery

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/outage"
)

// Options configure a [Monitor].
type Options struct {
	Worker *engine.Worker
	// Interval is the time between beats, and between sweeps.
	Interval time.Duration
	// Timeout bounds each batch of a sweep.
	Timeout time.Duration
	Logger  *slog.Logger
}

// Monitor beats and sweeps for one worker.
type Monitor struct {
	Options
	runner    *transition.Runner
	deadAfter time.Duration
	outages   *outage.Log
	stop      context.CancelFunc
	loops     sync.WaitGroup

	// stalledSince is the time, by the store's clock, from which stalls are yet to be offered to this worker.
	stalledSince  time.Time
	stalledPasses int

	mu sync.Mutex
	// lastBeat is when the latest stored beat was sent. Beats have come without a gap since steadySince.
	lastBeat, steadySince time.Time
	failure               error
}

// Start stores the worker's first heartbeat, and keeps beating and sweeping until Stop.
func Start(ctx context.Context, options Options) (*Monitor, error) {
	m := &Monitor{Options: options, runner: options.Worker.Engine().Runner, deadAfter: options.Worker.Executor().DeadAfter, outages: outage.NewLog(options.Logger)}
	if err := m.beat(ctx, options.Timeout); err != nil {
		return nil, err
	}
	ctx, m.stop = context.WithCancel(context.WithoutCancel(ctx))
	m.loops.Go(func() {
		m.repeat(ctx, "heartbeat", m.Interval, func() error { return m.Beat(ctx) })
	})
	m.loops.Go(func() {
		m.repeat(ctx, "sweep", 0, func() error { return m.sweep(ctx) })
	})
	m.loops.Go(func() { m.warnOfUnserved(ctx) })
	return m, nil
}

// repeat calls task once an interval, and sooner after a failure.
func (m *Monitor) repeat(ctx context.Context, activity string, wait time.Duration, task func() error) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		began := time.Now()
		err := task()
		m.outages.Note(ctx, activity, err)
		if wait = m.Interval - time.Since(began); err != nil {
			wait = min(wait, m.Interval/10)
		}
	}
}

// Beat stores a heartbeat now.
func (m *Monitor) Beat(ctx context.Context) error {
	// A silent connection must leave time for a beat on another.
	return m.beat(ctx, m.deadAfter/3)
}

func (m *Monitor) beat(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	sent := time.Now()
	err := m.runner.Store.Beat(ctx, m.Worker.Executor())
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		if !m.steady() {
			m.steadySince = time.Now()
		}
		m.lastBeat = sent
	}
	m.failure = err
	return err
}

func (m *Monitor) steady() bool {
	return m.failure == nil && time.Since(m.lastBeat) < (m.Interval+m.deadAfter)/2
}

// Err says why the worker's latest beat failed, if it did.
func (m *Monitor) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.failure
}

// mayJudge reports whether this worker may declare others dead: it has reached the store for a whole dead-after.
// Before that, another's silence may be an outage that both went through.
func (m *Monitor) mayJudge() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.steady() && time.Since(m.steadySince) >= m.deadAfter
}

// Stop ends the beats and removes the heartbeat, so that whatever the worker still owns is swept at once.
func (m *Monitor) Stop(ctx context.Context) error {
	m.stop()
	m.loops.Wait()
	return m.runner.Store.Leave(ctx, m.Worker.Executor().ID)
}
