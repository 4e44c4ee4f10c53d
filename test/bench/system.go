package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"
)

const (
	starters = 64
	slots    = 256
)

// system is a durable execution library with the three workflows that the trials need.
type system interface {
	// startSteps starts a run of n steps. Its result is sumTo(n).
	startSteps(ctx context.Context, uid string, n int) (result, error)
	// startWaiter starts a run whose result is the first signal that it gets.
	startWaiter(ctx context.Context, uid string) (result, error)
	signal(ctx context.Context, uid string, value int) error
	// startFanOut starts a parent of n children of one step each. Its result is n.
	startFanOut(ctx context.Context, uid string, n int) (result, error)
	// anyOpen reports whether any run has yet to end.
	anyOpen(ctx context.Context) (bool, error)
	close()
}

type (
	opener func(ctx context.Context, database string) (system, error)
	result func(ctx context.Context) (int, error)
)

// bodiesDone counts the step workflows of this process that have returned, and waitersBegun the
// waiters that have reached their receive. They let a trial wait without loading the database.
var bodiesDone, waitersBegun atomic.Int64

func sumTo(n int) int { return n * (n + 1) / 2 }

func (r result) check(ctx context.Context, want int) error {
	got, err := r(ctx)
	if err == nil && got != want {
		return fmt.Errorf("a run's result is %d, not %d", got, want)
	}
	return err
}

// on makes a trial of a measurement of a system.
func on(open opener, measure func(context.Context, system) (figures, error)) func(context.Context, string) (figures, error) {
	return func(ctx context.Context, database string) (figures, error) {
		s, err := open(ctx, database)
		if err != nil {
			return nil, err
		}
		defer s.close()
		return measure(ctx, s)
	}
}

func openPool(ctx context.Context, database string, size int) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(database)
	if err != nil {
		return nil, err
	}
	config.MaxConns = int32(size)
	return pgxpool.NewWithConfig(ctx, config)
}

// inParallel calls task for each index below n, from so many goroutines.
func inParallel(ctx context.Context, goroutines, n int, task func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range goroutines {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if err := task(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func until(ctx context.Context, holds func() (bool, error)) error {
	for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		if done, err := holds(); done || err != nil {
			return err
		}
	}
	return ctx.Err()
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// medianMilliseconds times n calls, one after another.
func medianMilliseconds(n int, call func() error) (float64, error) {
	times := make([]float64, n)
	for i := range times {
		began := time.Now()
		if err := call(); err != nil {
			return 0, err
		}
		times[i] = milliseconds(time.Since(began))
	}
	return quantile(times, 0.5), nil
}
