package exec

import (
	"maps"
	"slices"
	"strconv"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/verdict"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// An execution does nothing new until its replay is confirmed: until the code has reached every record that it
// must. A branch that comes to the end of its records is held meanwhile. If all are held and something is amiss,
// the execution ends as Disagreed, and the run is rehearsed. The rehearsal's plan then permits what it lists.

// replay is how far an execution has got with checking its code against the journal.
type replay struct {
	confirmed bool
	// sameBuild is set if this build has reached all the run's records before.
	sameBuild bool
	// inheritsCrash is set if another build's worker died with the run, so that nothing says where it stood.
	inheritsCrash bool
	// position is where the run stood, if nothing has been recorded since.
	position *store.Position
	// differs is set once the code has done something that takes a rehearsal to judge.
	differs bool
	// plan is set for an execution that follows a rehearsal of another build.
	plan *verdict.Plan
	// returned is the ending of a body that returned before its replay was confirmed.
	returned *host.Ending
	// ended holds the paths of the branches that ended with their parent, and so need not reach their records.
	ended map[string]bool
	// kept is what keep has yet to store, once the replay is confirmed.
	kept journal.Amendment
	owed struct {
		records []*store.Record
		// kept lists the dropped and optional operations that were reached after all.
		kept   []int
		settle bool
	}
}

// beginReplay takes in the journal, or its tail, as a claim has read it.
func (x *Execution) beginReplay(u *host.Update) {
	resumed := x.root != nil
	err := x.journal.Load(u.History.Records)
	switch {
	case err != nil:
		x.stall = &host.Stall{Cause: durabletype.ErrMismatch.Withf("the run's journal can't be read: %v; restore its key, then retry the run", err)}
		x.stall.Cancelled = u.Row.Cancel != nil
	case resumed && len(u.History.Records) > 0:
		// Another worker has taken the run further, and what it found may change how earlier records are read.
		x.confirmed = false
		x.differs = slices.ContainsFunc(u.History.Records, func(r store.Record) bool {
			return r.Kind == durabletype.KindVerdict || r.Phase == store.PhaseReset || r.Phase == store.PhaseVoid
		})
	case !resumed:
		x.sameBuild = u.Row.Build == x.config.Build
		if x.journal.Inherited = u.Row.Inherited; !x.sameBuild {
			x.journal.Inherited = x.journal.LastSeq
		}
		x.position = x.journal.Position(&u.Row)
		x.inheritsCrash = u.Row.Crashed() && !x.sameBuild
		x.differs = u.Row.Build == store.Rehearsed && x.plan == nil || x.journal.PendingRetry() != nil
		if x.changedDigests != nil {
			x.journal.IgnoreDigests(maps.Keys(x.changedDigests))
		}
	}
}

// check compares an operation that a branch is entering with the journal. It reports whether a plan permits it.
func (b *Branch) check(r *Request, op *journal.Operation) (permitted bool) {
	x := b.x
	// Another build's rehearsal judges the dropped records itself, and an unconfirmed replay leaves that to it.
	judged := x.sameBuild || x.confirmed || x.plan != nil
	switch {
	case x.rehearsal != nil:
		b.trace(r, op)
	case x.confirmed:
	case x.plan != nil:
		if permitted = b.free; !b.free {
			permitted, b.free = x.plan.Reach(b.cursor.Path, r.Kind, r.Name, op.Seq)
		}
		permitted = permitted || r.Harmless
	case !x.sameBuild:
		x.differs = b.differs(r, op) || x.differs
	}
	if judged || op.Seq == 0 && x.rehearsal != nil {
		b.checkDropped(r, op)
	}
	if op.Finished && (op.Standing == journal.Optional || op.Standing == journal.Dropped && judged) {
		b.keep(op)
	}
	return permitted
}

// differs reports whether another build does other than to reach the records in order, and then where the run stood.
func (b *Branch) differs(r *Request, op *journal.Operation) bool {
	x := b.x
	if b.past = b.past || b.standsAt(r, op); op.Seq == 0 {
		return !b.past && !r.Harmless && !b.wasCut() && x.position != nil && len(x.position.At) > 0
	}
	next := x.journal.Tracks()[b.cursor.Path].Next()
	return op.Standing == journal.Dropped || op.TimedOutOtherwise(r.Digest) ||
		op.Standing == journal.Required && (next != nil && next.Place < op.Place || b.past && op.Finished)
}

// standsAt reports whether the run stood at an operation: it is unfinished and its branch's last, or the position names it.
func (b *Branch) standsAt(r *Request, op *journal.Operation) bool {
	x := b.x
	if b.wasCut() {
		return false
	}
	// What has been recorded since the position was added by new code, which may have covered ground still ahead of it.
	if op.Seq != 0 && (x.position == nil || op.Seq <= x.position.After) && !op.Finished && x.journal.Tracks()[op.Branch].EndsBy(op.Place) {
		return true
	}
	if x.position == nil || op.Seq != 0 && op.Seq <= x.position.After {
		return false
	}
	return slices.ContainsFunc(journal.PositionLabels(r.Kind, r.Name, r.Topics), func(label string) bool { return slices.Contains(x.position.At, label) })
}

// checkDropped stalls the run at an operation that may, or may not, be one whose record was dropped.
func (b *Branch) checkDropped(r *Request, op *journal.Operation) {
	if op.Standing == journal.Dropped && r.Anonymous {
		b.stallOnDropped(op, func() *durabletype.Error { return verdict.Late(op, b.event(r, op)) })
	} else if op.Seq == 0 && !r.Added {
		if dropped := b.x.journal.DroppedNear(op.Key); dropped != nil {
			b.stallOnDropped(dropped, func() *durabletype.Error { return verdict.Moved(dropped, b.event(r, op)) })
		}
	}
}

func (b *Branch) stallOnDropped(dropped *journal.Operation, cause func() *durabletype.Error) {
	if b.invented > 0 || b.past && b.x.rehearsal != nil {
		return // The run has yet to get this far.
	}
	b.StallUnlessAccepted("dropped:"+strconv.Itoa(dropped.Seq), cause)
}

// keep has later code reach an operation that this code has reached, though it did not have to.
func (b *Branch) keep(op *journal.Operation) {
	x := b.x
	switch {
	case x.rehearsal != nil:
	case !x.confirmed && x.plan == nil:
		x.owed.kept = append(x.owed.kept, op.Seq)
	default:
		if x.kept.Keep = append(x.kept.Keep, op.Seq); b.cursor.Passed(op) {
			b.moveLast(op)
		}
	}
}

// moveLast places an operation after the last record, and after any others that have been moved there.
func (b *Branch) moveLast(op *journal.Operation) {
	x := b.x
	op.Place = float64(x.journal.LastSeq) + float64(len(x.kept.Places)+1)/(2*durabletype.MaxRecords)
	x.kept.Places = append(x.kept.Places, journal.Placement{Key: op.Key, Place: op.Place})
}

// storeKept records all that has been kept or moved since the run last did anything.
func (b *Branch) storeKept() {
	if kept := b.x.kept; len(kept.Keep)+len(kept.Places) > 0 {
		b.x.kept = journal.Amendment{}
		b.x.appendAside(kept.KeepRecord())
		b.ExitIfDead()
	}
}

// mayAct reports whether a branch may do something that the journal has no record of.
func (x *Execution) mayAct(permitted bool) bool {
	switch {
	case x.stall != nil:
	case x.confirmed || x.journal.Pending > 0 || x.differs:
	case x.plan != nil && x.planDone() && x.plan.Varied:
		return false // One more rehearsal finds the places of what was added.
	case x.plan != nil && x.planDone(), x.plan == nil && x.sameBuild && !x.owes():
		// With no plan, another build waits for all its branches, since any of them may yet differ.
		x.confirm()
	}
	return x.ending == nil && x.stall == nil && (x.confirmed || permitted)
}

func (x *Execution) planDone() bool { return !x.plan.Left && !x.plan.Awaits(x.excused) }

func (x *Execution) owes() bool {
	return len(x.owed.records) > 0 || len(x.owed.kept) > 0 || x.owed.settle
}

// judgeReplay confirms a replay whose branches have all stopped, or ends the execution.
func (x *Execution) judgeReplay() {
	if x.differs || x.missesRecords() || x.plan != nil && (!x.planDone() || x.plan.Varied && x.returned == nil) {
		x.finish(host.Ending{Disagreed: true})
		return
	}
	// A run that is about to end needs nothing noted for its next replay.
	if x.returned == nil || x.owed.settle {
		x.confirm()
	}
	if x.returned != nil {
		x.finish(*x.returned)
	}
}

func (x *Execution) missesRecords() bool {
	if x.journal.Pending == 0 {
		return false
	}
	for op := range x.journal.Unreached() {
		if op.Standing == journal.Required && !x.excused(op.Branch) {
			return true
		}
	}
	return false
}

func (x *Execution) excused(branch string) bool {
	return journal.Below(x.ended, branch) || journal.Below(x.journal.Cuts, branch)
}

// confirm notes in the run's row that this build has reached its records, writes what is owed, and lets the branches go on.
func (x *Execution) confirm() {
	// Under a plan the row already names no build, so other branches needn't wait for this write.
	x.confirmed = x.plan != nil
	for !x.sameBuild || x.owes() {
		owed, change := x.owed, host.Change{Settle: x.owed.settle, Confirm: !x.sameBuild, Position: x.position}
		x.owed.records, x.owed.kept, x.owed.settle, x.sameBuild = nil, nil, false, true
		if change.Settle || change.Confirm {
			x.refresh(change)
		}
		if change.Settle && !x.settled {
			x.finish(host.Ending{Release: true}) // A cancel came first, and the code must be given it.
		}
		if len(owed.kept) > 0 {
			owed.records = append(owed.records, (&journal.Amendment{Keep: owed.kept}).KeepRecord())
		}
		for _, record := range owed.records {
			if x.ending == nil {
				x.appendAside(record)
			}
		}
	}
	x.confirmed, x.plan, x.position = true, nil, nil
	x.journal.EndReplay()
	if len(x.blocked) > 0 {
		x.wakeReady()
	}
	x.leave(nil)
}
