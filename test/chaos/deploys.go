package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/chaos/worker"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

// deploy replaces the workers with the next release, or with the one before.
func (s *site) deploy(ctx context.Context, hit strike) error {
	if hit.coin && s.release.Load() > 0 {
		s.release.Add(-1)
	} else {
		s.release.Add(1)
	}
	return s.replaceWorkers(ctx)
}

func (s *site) replaceWorkers(ctx context.Context) error {
	for _, place := range s.seats {
		if err := place.with(func(old *worker.Process) error { return s.replace(ctx, place, old) }); err != nil {
			return err
		}
	}
	return nil
}

func (s *site) replace(ctx context.Context, place *seat, old *worker.Process) error {
	return errors.Join(s.fill(ctx, place), s.stop(ctx, old))
}

// changedBuild is the fault that deploys a build, and rolls it back.
func changedBuild(build workload.Build, needs stage) fault {
	return fault{name: string(build) + "-build", slow: true, needs: needs, inject: func(s *site, ctx context.Context, hit strike) error {
		s.buildBusy.Lock()
		defer s.buildBusy.Unlock()
		// One run is sure to meet the change, however the load's runs happen to fall.
		witness := s.driver.Begin(ctx, build.Witness(fmt.Sprint("witness-", len(s.witnesses))))
		s.witnesses = append(s.witnesses, witness)
		if err := s.await(ctx, witness.UID, "wait", func(run *durable.Description) bool { return run.Status == durable.Waiting }); err != nil {
			return err
		}
		s.build.Store(build)
		if err := s.replaceWorkers(ctx); err != nil {
			return err
		}
		finished := make(chan *workload.Account, 1)
		go func() { finished <- s.driver.Finish(ctx, witness) }()
		err := s.await(ctx, witness.UID, "stall or end", func(run *durable.Description) bool { return run.Stalled != nil || run.Status.Ended() })
		_ = workload.Idle(ctx, hit.lasts/2)

		s.build.Store(workload.Plain)
		err = errors.Join(err, s.replaceWorkers(ctx))
		<-finished
		return err
	}}
}

func (s *site) await(ctx context.Context, uid, what string, holds func(*durable.Description) bool) error {
	ctx, cancel := context.WithTimeout(ctx, s.stopTime)
	defer cancel()
	for {
		if run, err := s.client.Describe(ctx, uid); err == nil && holds(run) {
			return nil
		}
		if err := workload.Idle(ctx, 100*time.Millisecond); err != nil {
			return fmt.Errorf("%s did not %s: %w", uid, what, err)
		}
	}
}
