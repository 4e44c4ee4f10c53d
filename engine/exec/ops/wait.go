package ops

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/internal/shape"
	"github.com/datalayer/datalayer-durable/engine/internal/verdict"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// wait is a set of cases. The journal names the winner by a label that survives reordering.
type wait struct {
	b      *exec.Branch
	cases  []Case
	labels []string
	// signals holds the topics of the cases that are signals.
	signals       []string
	ignoresCancel bool
	timers        journal.Timers
	lingered      bool
}

// Wait blocks until one of the cases is met, records which, and returns its index.
// A signal that doesn't decode stalls the run. If that is accepted, it is consumed and returned as an error with its index.
func Wait(b *exec.Branch, name string, ignoresCancel bool, cases ...Case) (int, error) {
	var problem error
	if len(cases) == 0 {
		problem = durabletype.ErrInvalid.Withf("wait %q has nothing to wait for", name)
	}
	w := wait{b: b, cases: cases, ignoresCancel: ignoresCancel}
	r := exec.Request{Kind: durabletype.KindWait, Name: name, Anonymous: true}
	for _, c := range cases {
		label := c.topic
		switch {
		case c.timer:
			label = w.timers.Add(c.after, c.at)
		case c.branch != nil && b.SharesRun(c.branch):
			label, r.Winner = "branch:"+c.branch.Path(), w.winningBranch
		case label == "":
			problem = cmp.Or(problem, c.problem, error(durabletype.ErrMisuse.Withf("wait %q has a case that is not of this run", name)))
		default:
			if r.Topics = append(r.Topics, c.topic); store.IsSent(c.topic) {
				w.signals = append(w.signals, c.topic)
			}
		}
		problem = cmp.Or(problem, c.problem)
		w.labels = append(w.labels, label)
	}
	if err := b.Begin("the wait's name", store.SentName(name), problem); err != nil {
		return -1, err
	}
	defer b.End()
	r.Digest = w.timers.Digest()
	return w.outcome(b.Operate(&r, exec.Actions{Advance: w.advance, Invent: w.invent}))
}

func (w *wait) winningBranch(done *store.Record) *exec.Branch {
	if at := slices.IndexFunc(w.labels, func(label string) bool { return store.PlainValue(label) == done.Outcome }); at >= 0 {
		return w.cases[at].branch
	}
	return nil
}

// invent ends a wait at once if only time can end it. Nothing can stand in for a signal, or say who wins a race.
func (w *wait) invent(op *journal.Operation) exec.Invention {
	if w.b.Cancel(w.ignoresCancel) != nil {
		return w.b.InventCancel(op)
	}
	isSleep := len(w.cases) == 1 && w.cases[0].timer
	return exec.Invention{Outcome: store.PlainValue(w.labels[0]), None: !isSleep && !w.b.InventsWaits(op)}
}

// TimedOut returns the error of the receive that the branch has just been through.
func TimedOut(b *exec.Branch, topic string) error {
	if err := b.Enter(); err != nil {
		return err
	}
	defer b.End()
	return b.HandOut(failure.NoSignal(topic))
}

func (w *wait) advance(op *journal.Operation) {
	b, key := w.b, op.Key
	timer, deadline := w.earliestTimer(op)
	delay, hasDelay := w.shortestDelay()
	winner, message := w.met(deadline)
	b.ExitIfDead() // The inbox may have failed to read the signal that would have won.
	switch {
	case b.Cancel(w.ignoresCancel) != nil:
		b.Record(&store.Record{Key: key, Phase: store.PhaseDone, Outcome: w.failed(key, b.Cancel(false))})
	case winner >= 0:
		w.win(key, winner, message)
	case op.Since.IsZero() && hasDelay:
		// A moment's wait for a message may spare the timers their record. It makes them longer by a hundredth at most.
		if w.signals != nil && !w.lingered && b.Linger(delay/100) {
			w.lingered = true
			w.block(op, deadline)
		} else {
			b.Record(&store.Record{Key: key, Phase: store.PhaseTimer, Outcome: store.PlainValue(w.timers.Digest())})
		}
	case timer >= 0 && !deadline.After(b.Clock()):
		w.win(key, timer, nil)
	default:
		w.block(op, deadline)
	}
}

// shortestDelay is of the timers that count from when the wait begins.
func (w *wait) shortestDelay() (delay time.Duration, found bool) {
	for _, c := range w.cases {
		if c.timer && c.at.IsZero() && (!found || c.after < delay) {
			delay, found = c.after, true
		}
	}
	return delay, found
}

func (w *wait) block(op *journal.Operation, deadline time.Time) {
	on := exec.Blocker{Deadline: deadline}
	for _, c := range w.cases {
		if c.branch != nil {
			w.b.Watch(c.branch)
		} else if c.topic != "" {
			on.Topics = append(on.Topics, c.topic)
		}
		if c.into != nil {
			if on.Expects == nil {
				on.Expects = map[string]string{}
			}
			on.Expects[c.topic] = shape.Of(reflect.TypeOf(c.into).Elem())
		}
	}
	w.b.Await(op, w.ignoresCancel, on, func() bool { winner, _ := w.met(on.Deadline); return winner >= 0 })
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
		next := w.b.Inbox().Next(c.topic)
		if next != nil && (deadline.IsZero() || next.At.Before(deadline)) && (message == nil || next.Seq < message.Seq) {
			index, message = i, next
		}
	}
	if message != nil {
		return index, message
	}
	for i, c := range w.cases {
		if c.branch != nil && c.branch.Finished() > 0 && (index < 0 || c.branch.Finished() < w.cases[index].branch.Finished()) {
			index = i
		}
	}
	return index, nil
}

// failed is the outcome of a wait that fails. That may be its only record, so it has the digest too.
func (w *wait) failed(key durabletype.Key, cause *durabletype.Error) store.Outcome {
	outcome := w.b.Failed(key, cause)
	if key.Name == journal.Sleep {
		outcome.Value = store.PlainValue(w.timers.Digest()).Value
	}
	return outcome
}

func (w *wait) win(key durabletype.Key, index int, message *journal.Entry) {
	record := &store.Record{Key: key, Phase: store.PhaseDone, Outcome: store.PlainValue(w.labels[index])}
	if message != nil {
		record.Message = message.Seq
		w.b.Inbox().Apply(record)
		if err := w.checkSignal(message, w.cases[index].into); err != nil {
			record.Outcome = w.failed(key, durabletype.ErrBadValue.Withf("%s: %v", message.Topic, err))
		}
	}
	w.b.Record(record)
}

// checkSignal stalls the run at a signal that the code can't read, since the code may be what is wrong.
// Once an operator has accepted that, it returns the error.
func (w *wait) checkSignal(message *journal.Entry, into any) error {
	if into == nil {
		return nil
	}
	b, what := w.b, describeSignal(message)
	b.Decode(message.Value, nil, durabletype.ErrBadValue, what) // A key that is missing is no doubt to accept.
	err := b.TryDecode(message.Value, payload.Scratch(into), durabletype.ErrBadValue, what)
	if err != nil {
		b.StallUnlessAccepted("signal:"+strconv.Itoa(message.Seq), func() *durabletype.Error {
			return durabletype.ErrBadValue.Withf("%s can't be read at %s: %v\n"+
				"  to settle:   if the signal is right, deploy code that can read it\n"+
				"  if accepted: the signal is consumed, and the receive returns this error", what(), b.Site()(), err)
		})
	}
	return err
}

func describeSignal(message *journal.Entry) func() string {
	return func() string {
		kind, name := store.SplitTopic(message.Topic)
		return fmt.Sprintf("the %s %q", kind, name)
	}
}

// outcome returns what a wait's record says, to its first execution and to a replay alike.
func (w *wait) outcome(done *store.Record, recordedDigest string) (int, error) {
	b := w.b
	message := b.Inbox().Consume(done.Message)
	if message != nil && message.IsSignal() {
		b.SetSender(message.Carried)
	} else if w.signals != nil {
		b.SetSender("") // Or what follows a timeout would be put down to an earlier sender.
	}
	var label string
	if err := b.Open(done.Key, done.Outcome, &label); err != nil {
		if message != nil {
			return slices.Index(w.labels, message.Topic), err
		}
		return -1, err
	}
	index := slices.Index(w.labels, w.timers.Relabel(label, recordedDigest))
	if index < 0 {
		b.StallOn(durabletype.ErrMismatch.Withf("%s ended on %s, which the code at %s no longer waits for; keep that case while such runs are open, under ctx.Patched if need be",
			verdict.Describe(done.Key, recordedDigest), label, b.Site()()), "")
	}
	if w.cases[index].timer && w.signals != nil && !w.timers.NameATime() {
		b.Journal().NoteTimeout(done, w.signals)
	}
	if into := w.cases[index].into; into != nil && message != nil {
		b.Decode(message.Value, into, durabletype.ErrMismatch, describeSignal(message))
	}
	if received := w.cases[index].received; received != nil && message != nil {
		received(&message.Message)
	}
	return index, nil
}
