package bulk

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/bulkjob"
)

const (
	// maxOpen bounds the jobs that are looked at. Older ones wait for those to end.
	maxOpen = 1000
	// closeGrace is what a process that is stopping spends on saying how far its page came.
	closeGrace = 500 * time.Millisecond
)

// Drive has this process take its role's jobs forward, from now until Close. A Client waits until it has one.
func (a *Actions) Drive() {
	if a.role != Client {
		a.drive()
	}
}

func (a *Actions) drive() {
	a.begin.Do(func() {
		a.driving.Go(func() {
			for ctx := a.life; ctx.Err() == nil; {
				again, err := a.pass(ctx)
				a.runner.Outages.Note(ctx, "bulk actions", err)
				select {
				case <-a.wake:
				case <-time.After(again):
				case <-ctx.Done():
				}
			}
		})
	})
}

// Close gives up any page that is under way, for another process to finish.
func (a *Actions) Close() {
	a.begin.Do(func() {})
	a.end()
	a.driving.Wait()
}

// open reads the jobs that are this process's to take forward.
func (a *Actions) open(ctx context.Context) (jobs []stored, err error) {
	if a.role == Client {
		jobs, err = a.readAdopted(ctx)
	} else {
		jobs, err = a.read(ctx, store.BulkQuery{OnlyOpen: true, Limit: maxOpen})
	}
	jobs = slices.DeleteFunc(jobs, func(job stored) bool {
		needsProgram := job.HadChecks || job.Action == durabletype.BulkSignal
		return a.role == Held && !job.HadNoWorker || a.role == Console && (!job.HadNoWorker || needsProgram)
	})
	if err != nil || a.role == Worker || len(jobs) == 0 {
		return jobs, err
	}
	// Workers have the program's codec and checks, which a mere client may lack.
	if workflows, err := a.runs.inspector.Declarations(ctx); err != nil || len(workflows) > 0 {
		return nil, err
	}
	return jobs, nil
}

func (a *Actions) readAdopted(ctx context.Context) (jobs []stored, _ error) {
	for id := range a.adopted.Range {
		switch job, err := a.readOne(ctx, id.(string)); {
		case job.row.Over || errors.Is(err, durabletype.ErrNotFound):
			a.adopted.Delete(id)
		case err != nil:
			return nil, err
		default:
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}

// pass does a page of each job that is due, and says how soon to look again.
func (a *Actions) pass(ctx context.Context) (again time.Duration, _ error) {
	jobs, err := a.open(ctx)
	if again = a.runner.IdlePoll; err != nil {
		return again, err
	}
	for _, job := range slices.Backward(jobs) {
		if _, sealed := a.runner.Coder.Plain(store.Payload(job.Payload)); sealed != nil {
			continue // A process that has the codec must send it.
		}
		if job.row.Wait > 0 {
			again = min(again, job.row.Wait)
		} else if failed := a.page(ctx, job.ID); failed != nil {
			err = errors.Join(err, failed)
		} else {
			again = 0
		}
	}
	return again, err
}

// page takes the lease of a job, stores its next page, acts on that, and stores what came of it.
func (a *Actions) page(ctx context.Context, id string) error {
	holder, began := rand.Text(), time.Now()
	job, taken, err := a.update(ctx, id, func(job *stored) bool {
		due := !job.row.Over && job.row.Wait <= 0
		job.Holder, job.row.Wait = holder, a.lease
		job.HadNoWorker = job.HadNoWorker && a.role != Worker
		return due
	})
	if !taken {
		return err
	}
	// keep stores the job, with any stop that has come meanwhile, unless another process has taken it over.
	keep := func(ctx context.Context, wait time.Duration) (held bool, err error) {
		_, held, err = a.update(ctx, id, func(latest *stored) bool {
			if latest.State == durabletype.BulkStopped {
				job.State, job.StoppedBy = latest.State, latest.StoppedBy
			}
			latest.Job, latest.row.Wait = job.Job, wait
			return latest.Holder == holder
		})
		return held, err
	}
	fresh := len(job.Page) == 0
	if err = job.Plan(ctx, a.runs); err == nil {
		if held, err := keep(ctx, a.lease); !held || job.Over() {
			return err
		}
		began = time.Now()
		job.Act(ctx, a.runs, fresh && job.State == durabletype.BulkRunning, a.lease*2/3)
	}
	saving, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(closeGrace, cancel) })()
	_, unsaved := keep(saving, bulkjob.Pace-time.Since(began))
	return errors.Join(err, unsaved)
}
