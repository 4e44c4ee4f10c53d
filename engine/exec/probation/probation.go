// Package probation watches a run that has lost a worker, and stores the fact once the run has made progress. Any of its
// branches may be what killed that worker, so one branch's records prove nothing for the others. The run has made
// progress when each branch has succeeded in an operation, or waits, or has ended, or else when enough time has passed.
package probation

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Claim is a worker's hold on a run.
type Claim interface {
	host.Host
	// Working lists the paths of the execution's live branches, but for those that wait.
	Working() []string
	// Change commits a change to the run's row.
	Change(apply func(*store.Row)) error
	// EndProbation is Change for one that clears the run's count of lost workers.
	EndProbation(clearCount func(*store.Row)) error
}

type probation struct {
	Claim

	mu sync.Mutex
	// recorded is [store.Row.RecordedSinceCrash].
	recorded bool
	// unproven holds the paths of the branches that may yet kill the worker, and proven those that have had a success.
	unproven, proven map[string]bool
}

// Host returns the host for a run as it was claimed, which is the claim itself unless the run has lost a worker.
// period is how long a probation lasts at most. ctx ends with the claim.
func Host(ctx context.Context, c Claim, claimed *host.Update, period time.Duration) host.Host {
	run := &claimed.Row
	if run.Crashes == 0 && !run.Crashed() {
		return c
	}
	if run.Crashes > 0 {
		// A step that lasts for days can prove nothing else. If this write fails, the claim is over.
		timer := time.AfterFunc(run.RecoveredAt.Add(period).Sub(claimed.Now), func() { _ = c.EndProbation((*store.Row).RestartCount) })
		context.AfterFunc(ctx, func() { timer.Stop() })
	}
	return &probation{Claim: c, recorded: !run.Crashed(), unproven: map[string]bool{"": true}, proven: map[string]bool{}}
}

func (p *probation) Append(record *store.Record) (bool, error) {
	interrupted, err := p.Claim.Append(record)
	return interrupted, p.note(record, err)
}

func (p *probation) AppendInTx(ctx context.Context, begin host.BeginTx, call func() (*store.Record, error)) (bool, error) {
	var record *store.Record
	interrupted, err := p.Claim.AppendInTx(ctx, begin, func() (_ *store.Record, err error) {
		record, err = call()
		return record, err
	})
	return interrupted, p.note(record, err)
}

func (p *probation) StartChild(record *store.Record, child store.Start, detached bool) (bool, error) {
	interrupted, err := p.Claim.StartChild(record, child, detached)
	return interrupted, p.note(record, err)
}

func (p *probation) Publish(record *store.Record, items []store.Publication) (bool, error) {
	interrupted, err := p.Claim.Publish(record, items)
	return interrupted, p.note(record, err)
}

func (p *probation) Reply(record *store.Record, call store.Call) (bool, error) {
	interrupted, err := p.Claim.Reply(record, call)
	return interrupted, p.note(record, err)
}

func (p *probation) Apply(record *store.Record, effect host.Effect) (bool, error) {
	interrupted, err := p.Claim.Apply(record, effect)
	return interrupted, p.note(record, err)
}

// note stores what follows from a record, unless writing it ended in an error.
func (p *probation) note(record *store.Record, err error) error {
	if err != nil || record == nil || record.Kind == durabletype.KindCut || record.Kind == durabletype.KindVerdict {
		return err
	}
	switch first, passed := p.judge(record); {
	case passed:
		return p.EndProbation((*store.Row).NoteProgress)
	case first:
		return p.Change(func(run *store.Row) { run.RecordedSinceCrash = true })
	}
	return nil
}

// judge reports whether a record is the first since the worker was lost, and whether it leaves no branch unproven.
func (p *probation) judge(record *store.Record) (first, passed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	first, p.recorded = !p.recorded, true
	if len(p.unproven) == 0 {
		return first, false
	}
	working := p.Working()
	if len(working) == 0 {
		return first, false // The execution is over, and its branches were killed.
	}
	if record.Phase == store.PhaseDone && record.Failure == "" {
		p.proven[record.Branch] = true
	}
	p.unproven = p.stillUnproven(working)
	return first, len(p.unproven) == 0
}

// stillUnproven picks among the working branches. An unproven one passes the doubt on to those that it starts,
// and when it stops, to those above it, which may only now come to what they did next.
func (p *probation) stillUnproven(working []string) map[string]bool {
	slices.Sort(working)
	above, unproven := map[string]bool{}, map[string]bool{}
	for path := range p.unproven {
		if _, works := slices.BinarySearch(working, path); !works {
			for path != "" {
				path = journal.Parent(path)
				above[path] = true
			}
		}
	}
	for _, path := range working {
		if !p.proven[path] && (p.unproven[""] || journal.Below(p.unproven, path) || above[path]) {
			unproven[path] = true
		}
	}
	return unproven
}
