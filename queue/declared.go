package queue

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// limitKeeper keeps a queue's stored limits at the strictest that its workers declare in their heartbeats.
// It tightens them at once, and loosens them only after a grace, in which a stricter worker can restart.
type limitKeeper struct {
	runner *transition.Runner
	queue  string
	own    durabletype.Limits
	grace  time.Duration

	// looser is what has been declared since looserSince, which is zero unless the stored limits are stricter.
	looser      durabletype.Limits
	looserSince time.Time
	// logged is the outcome of the disagreement that was last logged. It is zero while the workers agree.
	logged durabletype.Limits
}

// limitKeepers are those of all a worker's queues. They share each reading of the fleet.
type limitKeepers struct {
	runner *transition.Runner
	each   []*limitKeeper
}

// start puts the worker's limits in force. It writes even if they seem to be, since another
// worker that has not seen this one's heartbeat may be lifting them.
func (all limitKeepers) start(ctx context.Context) error {
	for left := all.each; len(left) > 0; {
		fleet, err := all.runner.ReadFleet(ctx)
		if err != nil {
			return err
		}
		for ; len(left) > 0; left = left[1:] {
			k := left[0]
			stored, err := all.runner.Store.SetLimits(ctx, k.queue, k.decide(ctx, fleet.Fleet, time.Now()), fleet.Executors)
			if err != nil {
				return err
			} else if !stored {
				break
			}
		}
	}
	return nil
}

// keep is the [engine.Task] that follows the workers as they come and go.
func (all limitKeepers) keep(ctx context.Context) (time.Duration, error) {
	fleet, err := all.runner.RecentFleet(ctx)
	if err != nil {
		for _, k := range all.each {
			k.looserSince = time.Time{} // No worker can restart during an outage, so that is no part of the grace.
		}
		return 0, err
	}
	changed := false
	for _, k := range all.each {
		if limits := k.decide(ctx, fleet.Fleet, time.Now()); limits != fleet.Limited[k.queue] {
			_, refused := all.runner.Store.SetLimits(ctx, k.queue, limits, fleet.Executors)
			changed, err = true, cmp.Or(err, refused)
		}
	}
	if changed && err == nil {
		_, err = all.runner.ReadFleet(ctx)
	}
	return engine.AtNextPoll, err
}

// decide returns the limits that should be in force.
func (k *limitKeeper) decide(ctx context.Context, fleet *store.Fleet, now time.Time) durabletype.Limits {
	stored, all := fleet.Limited[k.queue], []durabletype.Limits{k.own}
	for _, x := range fleet.Executors {
		if limits, ok := x.Limits[k.queue]; ok {
			all = append(all, limits)
		} else if slices.Contains(x.Queues, k.queue) {
			// A program from before heartbeats had limits stores its own as it starts.
			all = append(all, stored)
		}
	}
	declared := strictest(all...)
	k.logDisagreement(ctx, all, declared)

	withStored := strictest(declared, stored)
	switch {
	case withStored == declared:
		k.looserSince = time.Time{}
	case k.looserSince.IsZero() || k.looser != declared:
		k.looser, k.looserSince = declared, now
	case now.Sub(k.looserSince) >= k.grace:
		return declared
	}
	return withStored
}

func (k *limitKeeper) logDisagreement(ctx context.Context, all []durabletype.Limits, declared durabletype.Limits) {
	if !slices.ContainsFunc(all, func(limits durabletype.Limits) bool { return limits != k.own }) {
		k.logged = durabletype.Limits{}
	} else if k.logged != declared {
		k.logged = declared
		k.runner.Logger.WarnContext(ctx, "workers disagree on a queue's limits; the stricter hold", "queue", k.queue, "own", k.own, "strictest", declared)
	}
}

// strictest returns limits that keep within all of those given.
func strictest(all ...durabletype.Limits) (s durabletype.Limits) {
	lower := func(a, b int) int {
		if a == 0 || b == 0 {
			return max(a, b)
		}
		return min(a, b)
	}
	for _, l := range all {
		s.Concurrency, s.PerKey, s.Rate = lower(s.Concurrency, l.Concurrency), lower(s.PerKey, l.PerKey), lower(s.Rate, l.Rate)
	}
	// The smallest burst must be spaced so that each period holds no more bursts than its rate has room for.
	for _, l := range all {
		if l.Rate > 0 {
			bursts := time.Duration(l.Rate / s.Rate)
			s.Period = max(s.Period, (l.Period-1)/bursts+1)
		}
	}
	return s
}
