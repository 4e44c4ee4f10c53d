// Package messages sends signals and updates to runs, and starts the runs that they call for.
package messages

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/carry"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/internal/shape"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Signal is a message for a run.
type Signal struct {
	UID, Name string
	// Update is set for one that the run is to answer.
	Update bool
	Value  any
	// Shape is that of a type which Value is known to fit.
	Shape string
	By    string
	// Key makes a repeated send succeed without a second message.
	Key string
	// Once refuses the signal if the run has had one of this name, or can no longer act on it.
	Once bool
	// Before, if set, refuses the signal from that time on.
	Before time.Time
	// Carried has the values that the sender passes on.
	Carried carry.Values
	// Stored, if set, is called between the commit of an update and the wait for its answer.
	Stored func()
	// Start, if set, is the run to create if the uid has no open one.
	Start *store.Insert
	// From is set for an update that a run calls.
	From *store.Call
}

func (s *Signal) topic() string {
	if s.Update {
		return store.UpdatePrefix + s.Name
	}
	return store.SignalTopic(s.Name)
}

// DeclaredName is how a heartbeat names it.
func (s *Signal) DeclaredName() string { return declaredName(s.topic()) }

func (s *Signal) kind() string {
	kind, _ := store.SplitTopic(s.topic())
	return kind
}

// identity returns the message's key, and the token by which a repeat of it is recognised.
func (s *Signal) identity() (key string, token store.ID) {
	if s.From != nil {
		return s.From.Key(), s.From.Token
	}
	token = store.NewID()
	if s.Key != "" {
		token = store.DerivedID(store.ID{}, s.DeclaredName(), s.Key)
	}
	if s.Once {
		return store.OnceKeyPrefix + s.Name, token
	}
	return token.String(), token
}

// tidy gives a signal the uid, key and name under which it is stored.
func (s *Signal) tidy(ctx context.Context, r *transition.Runner, tx store.Tx) (err error) {
	if s.UID, err = r.StoredUID(ctx, tx, s.UID); err != nil {
		return err
	}
	s.Name = names.Replayed(s.Name) // The receive that shares its declaration waits for it so.
	s.Key, err = names.Chosen(s.Key, func(string) (bool, error) {
		key, token := s.identity()
		receipt := &store.Receipt{UID: s.UID, Key: key}
		err := transition.CheckUID(s.UID)
		if err == nil {
			err = r.ReadThrough(ctx, tx, func(batch *store.Batch) { batch.Receipts = append(batch.Receipts, receipt) })
		}
		return err == nil && receipt.Token == token, err
	})
	return err
}

// Sending is a signal on its way.
type Sending struct {
	Signal
	text    store.Payload
	message store.Message
	// fits holds the shapes that the value is known to fit.
	fits []string
	// askFleet is set once the fleet as it was last read would refuse it.
	askFleet bool
	// holder is the run that has it, once it is stored. One that ends may pass it on to the next.
	holder store.ID
}

// Prepare checks a signal, and encodes its value.
func Prepare(ctx context.Context, r *transition.Runner, tx store.Tx, signal Signal) (*Sending, error) {
	if signal.Stored != nil && !signal.Update {
		return nil, durabletype.ErrInvalid.Withf("WhenStored is for an update; a signal is stored when its send returns")
	}
	untidy := signal.tidy(ctx, r, tx)
	err := cmp.Or(untidy, durabletype.CheckName("uid", signal.UID), durabletype.CheckName("the "+signal.kind()+"'s name", signal.Name),
		durabletype.CheckOptionalName("the caller", signal.By), durabletype.CheckOptionalName("the idempotency key", signal.Key))
	if err != nil {
		return nil, err
	}
	s := &Sending{Signal: signal, message: store.Message{By: signal.By}, fits: []string{"", signal.Shape}}
	if s.text, err = (payload.Coder{}).Encode(signal.Value); err == nil {
		s.message.Value, err = r.Coder.Seal(s.text)
	}
	if err == nil {
		s.message.Carried, err = carry.Seal(r.Coder, signal.Carried)
	}
	if err == nil && s.Start != nil {
		err = s.checkStart()
		s.message.Start = store.PlainValue(starterOf(s.Start)).Value
	}
	s.address()
	return s, err
}

func (s *Sending) address() {
	s.message.Topic = s.topic()
	s.message.Key, s.message.Token = s.identity()
}

func (s *Sending) checkStart() error {
	if s.Once {
		return durabletype.ErrInvalid.Withf("the signal %q is Once, which is a rule for one run, so it can't start another; give it an idempotency key instead", s.Name)
	}
	if slices.ContainsFunc(s.Start.Rules, func(rule store.Rule) bool { return rule.Overlap == durabletype.OverlapSkip }) {
		return durabletype.ErrInvalid.Withf("a run that a %s starts can't be one to skip, since the %[1]s would be lost; use Throttle or OverlapWait", s.kind())
	}
	return CheckUID(s.UID)
}

// JSON returns its value, as it is before the codec.
func (s *Sending) JSON() string { return string(s.text) }

// Size is roughly the bytes that it writes.
func (s *Sending) Size() int { return s.message.Size() }

// Send delivers a signal. With a tx, it takes effect when that commits.
func (s *Sending) Send(ctx context.Context, r *transition.Runner, tx store.Tx) error {
	for {
		if again, err := s.Mend(r.Write(ctx, tx, s.Size(), s.Deliver)); !again {
			return err
		}
	}
}

// Mend takes the error of a transition that began with Deliver, and reports whether that is now worth another try.
// A large value must not hold up a transaction that others share, so its type is checked here, between two.
func (s *Sending) Mend(err error) (again bool, _ error) {
	if name, ok := errors.AsType[respelled](err); ok {
		s.Name = string(name)
		s.address()
		return true, nil
	}
	wanted, unchecked := errors.AsType[uncheckedShapes](err)
	if !unchecked {
		return false, err
	}
	for _, expected := range wanted {
		if err = shape.Check(expected, []byte(s.text)); err == nil {
			s.fits = append(s.fits, expected)
			return true, nil
		}
	}
	return false, durabletype.ErrInvalid.Withf("the value is not of the type that the run's workflow takes for %q: %v", s.Name, err)
}

func (s *Sending) receipt() store.Receipt { return store.Receipt{UID: s.UID, Key: s.message.Key} }

// Deliver is the transition that stores the signal, unless it is stored.
func (s *Sending) Deliver(t *transition.Txn) (transition.Stage, error) {
	receipt, ref := s.receipt(), store.Ref{UID: s.UID}
	t.Batch.Receipts = append(t.Batch.Receipts, &receipt)
	if t.Lock(ref); s.askFleet {
		t.ReadFleet()
	}
	return func(t *transition.Txn) (transition.Stage, error) {
		r, err := t.Locked(ref)
		switch {
		case s.Start != nil && errors.Is(err, durabletype.ErrNotFound):
			return s.start(t, nil)
		case err != nil:
			return nil, err
		case receipt.Token == s.message.Token:
			s.holder = receipt.Run
			return nil, nil
		case t.Sent[s.receipt()] || r.UID != s.UID:
			return nil, transition.ErrBusy
		case s.Start != nil && r.Workflow != s.Start.Workflow:
			return nil, durabletype.ErrUIDTaken.Withf("the uid %q belongs to a run of %s", s.UID, r.Workflow)
		case s.Start != nil && r.Status.Ended():
			return s.start(t, r)
		}
		if s.Once && s.Key != "" && r.Previous != "" {
			return s.unlessPreviousHasIt(t, r, &receipt), nil
		}
		return nil, s.add(t, r, &receipt)
	}, nil
}

// add puts the signal in a run's inbox, if the run takes it.
func (s *Sending) add(t *transition.Txn, r *transition.Run, receipt *store.Receipt) error {
	err := s.admit(t, &r.Row, receipt.Token != store.ID{})
	if err == nil {
		s.holder = r.ID
		t.Deliver(r, s.message)
	}
	return err
}

// unlessPreviousHasIt keeps the repeat of a Once signal, whose key is stored for one run only, from deciding the uid's next.
func (s *Sending) unlessPreviousHasIt(t *transition.Txn, r *transition.Run, receipt *store.Receipt) transition.Stage {
	earlier := &store.Receipt{UID: r.Previous, Key: s.message.Key}
	t.Batch.Receipts = append(t.Batch.Receipts, earlier)
	return func(t *transition.Txn) (transition.Stage, error) {
		switch {
		case earlier.Token == s.message.Token:
			return nil, nil
		case t.Sent[s.receipt()] || r.UID != s.UID:
			return nil, transition.ErrBusy
		}
		return nil, s.add(t, r, receipt)
	}
}

// start creates a run with the signal in its inbox, in place of the one that has ended, if any has.
func (s *Sending) start(t *transition.Txn, ended *transition.Run) (transition.Stage, error) {
	run := *s.Start
	if err := s.admit(t, &run.Row, false); err != nil {
		return nil, err
	}
	s.holder = run.ID
	return Replace(t, ended, &run, s.message)
}

var errInboxFull = durabletype.ErrTooLarge.Withf("a run takes at most %d signals, of %d bytes in all", durabletype.MaxRecords, durabletype.MaxHistoryBytes)

// admit decides whether a run takes the signal.
func (s *Sending) admit(t *transition.Txn, run *store.Row, alreadySent bool) error {
	check := durabletype.SignalCheck{
		Name: s.Name, Once: s.Once, AlreadySent: alreadySent, Before: s.Before, Now: t.Now,
		RunEnding: run.Cancel != nil || run.Settled, RunEnded: run.Status.Ended(),
	}
	if err := check.Refusal(); err != nil {
		return err
	}
	if run.Inbox-run.InboxSpent >= durabletype.MaxRecords || run.InboxBytes+s.Size() > durabletype.MaxHistoryBytes {
		return errInboxFull
	}
	if err := cmp.Or(s.misspelt(run, t.Fleet.Executors), s.misfit(run, t.Fleet.Executors, s.fits)); err != nil && !s.askFleet {
		s.askFleet = true // A worker that takes it may have only just started.
		return transition.ErrBusy
	} else if err != nil {
		return err
	}
	t.NoteSent(s.receipt())
	return nil
}
