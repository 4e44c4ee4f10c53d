package repair

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Past is the part of a history that a fork keeps.
type Past struct {
	store.History
	// UpTo is the place of the last operation before the cut.
	UpTo float64
	// Unheard lists the children that it starts, and whose endings the history lacks.
	Unheard   []store.Started
	labelSets []store.LabelChanges
}

// cut is where a fork leaves its source's history.
type cut struct {
	*journal.Operation
	step string
	// place is that of the step, which is stepPlace, unless a cancel came sooner.
	place, stepPlace float64
	at               time.Time
	// cancelled holds the Seq of each record that only says that the source was cancelled.
	cancelled map[int]bool
}

// Before cuts a history where the code first has a step, or at a cancel if that came sooner.
func Before(coder payload.Coder, j *journal.Journal, source *store.Row, history *store.History, step string) (*Past, error) {
	records := recordsByOperation(j, history.Records)
	c, err := findCut(j, history.Records, step)
	if err == nil && source.Cancel != nil {
		err = c.moveToCancel(coder, j, source.Cancel.At)
	}
	if err != nil {
		return nil, err
	}
	c.dropLaterCancels(coder, j)
	if err := c.excuseFollowers(coder, j, history.Records, records); err != nil {
		return nil, err
	}
	past := &Past{labelSets: labelSets(j, c.place)}
	amendment := journal.Amendment{
		Change: fmt.Sprintf("forks %q from step %q", source.UID, step), FormerUIDs: append(slices.Clone(j.FormerUIDs), source.OwnUID()),
		Digests: map[int]string{}, UnderWay: map[int]int{},
	}
	ended := journal.New(coder, "", "")
	for _, record := range history.Records {
		if (record.Kind == durabletype.KindCut || record.Kind == durabletype.KindAccepted) && float64(record.Seq) < c.place {
			past.Records = append(past.Records, record)
			ended.Apply(&record)
		}
	}
	for _, op := range j.Loaded() {
		if kept := c.keep(j, op, records[op]); len(kept) > 0 {
			if op.Kind == durabletype.KindStep && kept[len(kept)-1].Phase == store.PhaseTimer && !journal.Below(ended.Cuts, op.Branch) {
				return nil, durabletype.ErrConflict.Withf("step %q had begun before that one, and has had no answer; fork from no later than it, or once it has one", op.Name)
			}
			past.Records = append(past.Records, kept...)
			amendment.Restate(op, kept[0].Seq)
			if since := firstSince(j, history.Records, &kept[0]); since < kept[0].Seq {
				amendment.UnderWay[kept[0].Seq] = since
			}
			if op.Place < c.place {
				past.UpTo = max(past.UpTo, op.Place)
			}
		}
	}
	if len(past.Records) == 0 {
		return past, nil
	}
	slices.SortFunc(past.Records, func(a, b store.Record) int { return cmp.Compare(a.Seq, b.Seq) })
	past.keepMessages(history.Messages)
	verdict, err := amendment.Record(coder, "forked", past.Records[len(past.Records)-1].Seq+1)
	past.Records = append(past.Records, verdict)
	return past, err
}

// recordsByOperation gathers the records that still count.
func recordsByOperation(j *journal.Journal, all []store.Record) map[*journal.Operation][]store.Record {
	records := map[*journal.Operation][]store.Record{}
	for _, record := range all {
		switch op := j.Find(record.Key); {
		case op == nil || record.Phase == store.PhaseSet:
		case record.Phase == store.PhaseReset || record.Phase == store.PhaseVoid:
			records[op] = nil
		default:
			records[op] = append(records[op], record)
		}
	}
	return records
}

func findCut(j *journal.Journal, records []store.Record, step string) (*cut, error) {
	steps := slices.DeleteFunc(slices.Clone(j.Loaded()), func(op *journal.Operation) bool { return op.Kind != durabletype.KindStep || op.Name != step })
	if len(steps) == 0 {
		return nil, durabletype.ErrInvalid.Withf("the run has recorded no step %q", step)
	}
	// A record that the code has left behind, after a retry or a change, says little about where the step now is.
	leftBehind := func(op *journal.Operation) bool { return op.Finished && op.Standing != journal.Required }
	if current := slices.DeleteFunc(slices.Clone(steps), leftBehind); len(current) > 0 {
		steps = current
	}
	op := slices.MinFunc(steps, func(a, b *journal.Operation) int { return cmp.Compare(a.Place, b.Place) })
	if gap := slices.IndexFunc(j.Loaded(), func(other *journal.Operation) bool { return other.Redo && other.Place < op.Place }); gap >= 0 && (op.Redo || leftBehind(op)) {
		return nil, durabletype.ErrConflict.Withf("%q comes before step %q, and a retry has yet to do it again; fork from no later than that", j.Loaded()[gap].Name, step)
	}
	first := records[slices.IndexFunc(records, func(r store.Record) bool { return r.Seq == op.Seq })]
	return &cut{Operation: op, step: step, place: op.Place, stepPlace: op.Place, at: first.At, cancelled: map[int]bool{}}, nil
}

// moveToCancel finds the records that a cancel caused, and moves the cut back to the first.
func (c *cut) moveToCancel(coder payload.Coder, j *journal.Journal, cancelledAt time.Time) error {
	for _, op := range j.Loaded() {
		done := op.Done
		if done == nil || done.Failure == "" || done.Message != 0 || done.At.Before(cancelledAt) {
			continue
		}
		var cause durabletype.Error
		if err := coder.Decode(done.Failure, &cause); err != nil {
			return Unreadable(err)
		}
		c.cancelled[done.Seq] = cause.Code == durabletype.ErrCancelled.Code || cause.Code == durabletype.ErrDeadline.Code || cause.Code == durabletype.ErrSkipped.Code
		if c.cancelled[done.Seq] && placeOf(op, done) < c.place {
			c.Operation, c.place, c.at = op, placeOf(op, done), done.At
		}
	}
	return nil
}

// placeOf is where the code has one of an operation's records among those of others.
func placeOf(op *journal.Operation, record *store.Record) float64 {
	if op.Place != float64(op.Seq) {
		return op.Place
	}
	return float64(record.Seq)
}

// keep returns those of an operation's records that the fork has too.
func (c *cut) keep(j *journal.Journal, op *journal.Operation, records []store.Record) []store.Record {
	if len(records) == 0 {
		return nil
	}
	first := &records[0]
	if op.Place >= c.place && !c.foundUnderWay(j, op, first) {
		return nil
	}
	// A wait that went on past the cut may have been ended by what followed it.
	whole := op.Kind == durabletype.KindStep || first.Seq != op.Seq
	return slices.DeleteFunc(records, func(record store.Record) bool {
		return c.cancelled[record.Seq] || !whole && record.Seq != first.Seq && placeOf(op, &record) >= c.place
	})
}

// foundUnderWay reports whether another branch's operation had begun when the cut was recorded. A step is recorded only when it ends.
func (c *cut) foundUnderWay(j *journal.Journal, op *journal.Operation, first *store.Record) bool {
	moved, isForkedStep := op.Place != float64(first.Seq), op.Kind == durabletype.KindStep && op.Name == c.step
	if moved || isForkedStep || op.Branch == c.Branch || op.Seq <= c.Seq {
		return false
	} else if since, copied := j.CopiedSince(first); copied {
		return since <= c.Seq
	}
	return first.At.Add(-first.Took).Before(c.at)
}

// firstSince returns the Seq of the first record that was written after an operation had begun, which is its own at the latest.
func firstSince(j *journal.Journal, all []store.Record, own *store.Record) int {
	if since, copied := j.CopiedSince(own); copied {
		return since
	}
	began := own.At.Add(-own.Took)
	return all[sort.Search(len(all), func(i int) bool { return all[i].Seq >= own.Seq || all[i].At.After(began) })].Seq
}

// keepMessages keeps the signals that the past took, and the endings of the children that it started.
func (p *Past) keepMessages(all []store.Message) {
	taken, children, heard := map[int]bool{}, map[string]bool{}, map[string]bool{}
	for _, message := range all {
		heard[message.Topic] = true
	}
	for _, record := range p.Records {
		var child store.Started
		if taken[record.Message] = true; record.Kind != durabletype.KindChild || payload.Unmarshal(record.Value, &child) != nil {
			continue
		}
		if topic := store.ChildTopic(child.ID); heard[topic] {
			children[topic] = true
		} else {
			heard[topic] = true // FindChild may come to the same child again.
			p.Unheard = append(p.Unheard, child)
		}
	}
	p.Messages = slices.DeleteFunc(slices.Clone(all), func(message store.Message) bool { return !taken[message.Seq] && !children[message.Topic] })
}
