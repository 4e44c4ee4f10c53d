package exec

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Case is one thing that a wait can end on. Make one with the On functions.
type Case struct {
	// topic is set for a signal or a child.
	topic  string
	into   any
	branch *Branch
	timer  bool
	after  time.Duration
	at     time.Time
	// problem is why the case can't be waited for.
	problem error
}

// OnSignal is met by the next signal of a name, whose value is decoded into into.
func OnSignal(name string, into any) Case {
	return Case{topic: store.SignalTopic(name), into: into, problem: durabletype.CheckName("the signal's name", name)}
}

// OnChild is met when a child has ended.
func OnChild(child store.ID) Case { return Case{topic: store.ChildTopic(child)} }

// OnBranch is met when a branch has finished.
func OnBranch(branch *Branch) Case { return Case{branch: branch} }

// OnDelay is met so long after the wait first began.
func OnDelay(d time.Duration) Case { return Case{timer: true, after: d} }

// OnTime is met at a time on the store's clock. The zero time has passed.
func OnTime(at time.Time) Case {
	// Beyond these, times overflow on their way to the store.
	if epoch := time.Unix(0, 0); at.Before(epoch) {
		at = epoch
	} else if at.After(store.Never) {
		at = store.Never
	}
	return Case{timer: true, at: at}
}

// Unmeetable makes the wait that it is given to return err.
func Unmeetable(err error) Case { return Case{problem: err} }

// wait is a set of cases. The journal names the winner by a label that survives reordering.
type wait struct {
	b             *Branch
	cases         []Case
	labels        []string
	ignoresCancel bool
}

// Wait blocks until one of the cases is met, records which, and returns its index.
// A signal that doesn't decode is consumed, and returned as an error with its index.
func (b *Branch) Wait(name string, ignoresCancel bool, cases ...Case) (int, error) {
	var problem error
	if len(cases) == 0 {
		problem = durabletype.ErrInvalid.Withf("wait %q has nothing to wait for", name)
	}
	w := wait{b: b, cases: cases, ignoresCancel: ignoresCancel}
	timers := 0
	for _, c := range cases {
		label := c.topic
		switch {
		case c.timer:
			label = "timer:" + strconv.Itoa(timers)
			timers++
		case c.branch != nil && b != nil && c.branch.x == b.x:
			label = "branch:" + c.branch.path
		case label == "":
			problem = cmp.Or(problem, c.problem, error(durabletype.ErrMisuse.Withf("wait %q has a case that is not of this run", name)))
		}
		problem = cmp.Or(problem, c.problem)
		w.labels = append(w.labels, label)
	}
	if err := b.begin("the wait's name", strings.TrimPrefix(name, store.SignalPrefix), problem); err != nil {
		return -1, err
	}
	defer b.x.mu.Unlock()
	return w.outcome(b.operate(durabletype.KindWait, name, w.advance))
}

func (w *wait) advance(key durabletype.Key, op *journal.Operation) {
	b, x := w.b, w.b.x
	timer, deadline := w.earliestTimer(op)
	winner, message := w.met(deadline)
	switch {
	case x.cancelled(w.ignoresCancel):
		b.fail(key, x.cancel)
	case winner >= 0:
		w.win(key, winner, message)
	case op.Since.IsZero() && slices.ContainsFunc(w.cases, func(c Case) bool { return c.timer && c.at.IsZero() }):
		b.record(&store.Record{Key: key, Phase: store.PhaseTimer})
	case timer >= 0 && !deadline.After(x.now):
		w.win(key, timer, nil)
	default:
		on := blocker{deadline: deadline}
		for _, c := range w.cases {
			if c.branch != nil {
				c.branch.watchers = append(c.branch.watchers, b)
			} else if c.topic != "" {
				on.topics = append(on.topics, c.topic)
			}
		}
		b.await(op, w.ignoresCancel, on, func() bool { winner, _ := w.met(deadline); return winner >= 0 })
	}
}

// earliestTimer returns -1 if no timer's deadline is known yet.
func (w *wait) earliestTimer(op *journal.Operation) (index int, deadline time.Time) {
	index = -1
	for i, c := range w.cases {
		at := c.at
		if c.timer && at.IsZero() && !op.Since.IsZero() {
			at = op.Since.Add(c.after)
		}
		if !at.IsZero() && (index < 0 || at.Before(deadline)) {
			index, deadline = i, at
		}
	}
	return index, deadline
}

// met finds the oldest message that beat the deadline, or else the first branch to have finished.
func (w *wait) met(deadline time.Time) (index int, message *journal.Entry) {
	index = -1
	for i, c := range w.cases {
		l := w.b.x.inbox.Next(c.topic)
		if l != nil && (deadline.IsZero() || l.At.Before(deadline)) && (message == nil || l.Seq < message.Seq) {
			index, message = i, l
		}
	}
	if message != nil {
		return index, message
	}
	for i, c := range w.cases {
		if c.branch != nil && c.branch.finished > 0 && (index < 0 || c.branch.finished < w.cases[index].branch.finished) {
			index = i
		}
	}
	return index, nil
}

func (w *wait) win(key durabletype.Key, index int, message *journal.Entry) {
	x := w.b.x
	record := &store.Record{Key: key, Phase: store.PhaseDone, Outcome: store.PlainValue(w.labels[index])}
	if message != nil {
		record.Message = message.Seq
		x.inbox.Take(message.Seq)
		if into := w.cases[index].into; into != nil {
			var err error
			x.unlocked(func() { err = x.config.Coder.Decode(message.Value, payload.Scratch(into)) })
			if err != nil {
				record.Outcome = x.failed(key, durabletype.ErrBadValue.Withf("%s: %v", message.Topic, err))
			}
		}
	}
	w.b.record(record)
}

// outcome returns what a wait's record says, to its first execution and to a replay alike.
func (w *wait) outcome(done *store.Record) (int, error) {
	b := w.b
	message := b.x.inbox.Release(done.Message)
	var label string
	if err := b.open(done.Key, done.Outcome, &label); err != nil {
		if message != nil {
			return slices.Index(w.labels, message.Topic), err
		}
		return -1, err
	}
	index := slices.Index(w.labels, label)
	if index < 0 {
		b.halt(durabletype.ErrMismatch.Withf("wait %q ended on %s, which the code no longer waits for; fix the code, then retry the run", done.Name, label))
	}
	if into := w.cases[index].into; into != nil && message != nil {
		return index, b.open(done.Key, message.Outcome, into)
	}
	return index, nil
}
