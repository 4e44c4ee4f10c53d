package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// tidyUIDs replaces each uid with the one that its run has, or would get.
func (e *Engine) tidyUIDs(ctx context.Context, tx store.Tx, uids ...*string) (err error) {
	for _, uid := range uids {
		if *uid, err = e.StoredUID(ctx, tx, *uid); err != nil {
			return err
		}
	}
	return nil
}

// tidySignal gives a signal the uid, key and name under which it is stored.
func (e *Engine) tidySignal(ctx context.Context, tx store.Tx, s *Signal) (err error) {
	if err := e.tidyUIDs(ctx, tx, &s.UID); err != nil {
		return err
	}
	s.Name = names.Replayed(s.Name) // The receive that shares its declaration waits for it so.
	s.Key, err = names.Chosen(s.Key, func(string) (bool, error) {
		key, token := s.identity()
		receipt := &store.Receipt{UID: s.UID, Key: key}
		err := transition.CheckUID(s.UID)
		if err == nil {
			err = e.ReadThrough(ctx, tx, func(batch *store.Batch) { batch.Receipts = append(batch.Receipts, receipt) })
		}
		return err == nil && receipt.Token == token, err
	})
	return err
}

// respelled asks for a signal to be sent again under the name that its run knows it by.
type respelled string

func (r respelled) Error() string { return "the signal's name is " + string(r) }

// misspelt compares a signal's name with those that the run's workflow declares, or else with those that it waits for.
func (s *Signal) misspelt(run *store.Row, executors []durabletype.Executor) error {
	var known []string
	for _, x := range executors {
		if !x.Silent {
			known = slices.AppendSeq(known, maps.Keys(x.Signals[run.Workflow]))
		}
	}
	declared := len(known) > 0
	for _, topic := range run.WaitingOn {
		if name, isSignal := strings.CutPrefix(topic, store.SignalPrefix); isSignal {
			known = append(known, name)
		}
	}
	name, err := names.Match(s.Name, known)
	switch {
	case name == "" || name == s.Name:
		return err
	case !declared && names.Tidy(name) != names.Tidy(s.Name):
		// With no list of the workflow's signals, this may be another that it has yet to wait for.
		return durabletype.ErrInvalid.Withf("the run waits for the signal %q, and %q differs from that only in letter case; "+
			"spell it the same or, if they are two signals, declare both to Handle", name, s.Name)
	}
	return respelled(name)
}

// respellStep replaces a step's name with the one that it is recorded under, if it is recorded.
func respellStep(step *string, records []store.Record) error {
	var steps []string
	for _, record := range records {
		if record.Kind == durabletype.KindStep {
			steps = append(steps, record.Name)
		}
	}
	name, err := names.Match(*step, steps)
	*step = cmp.Or(name, *step)
	return err
}
