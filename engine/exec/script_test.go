package exec_test

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// script is a run with no worker and no store: a host that keeps the journal in a slice.
type script struct {
	t   *testing.T
	mu  sync.Mutex
	run store.Run
	now time.Time

	records  []store.Record
	messages []store.Message
	// effects lists the steps that were called and the items that were published.
	effects []string
	parked  host.Wait
}

func newScript(t *testing.T) *script {
	return &script{t: t, run: store.Run{Row: store.Row{ID: store.NewID(), UID: "run"}, Input: "null"}, now: time.Unix(1e9, 0)}
}

// resume replays the run from the top with a body, and returns its ending, or nil if it parked.
func (s *script) resume(body func(b *exec.Branch) error) *host.Ending {
	x := exec.New(s.config(), asBody(body), &s.run)
	defer x.Evict()
	return x.Resume(s.t.Context(), s, s.history(), nil)
}

func (s *script) rehearse(body func(b *exec.Branch) error) *host.Rehearsal {
	return exec.Rehearse(s.t.Context(), s.config(), asBody(body), &s.run, s.history(), nil)
}

func asBody(body func(b *exec.Branch) error) exec.Body {
	return func(root *exec.Branch, _ func(any)) (any, error) { return nil, body(root) }
}

func (s *script) config() *host.Config {
	return &host.Config{Build: "new", StepContext: s.t.Context(), Logger: slog.New(slog.DiscardHandler)}
}

func (s *script) history() *host.Update {
	update := s.update(0)
	update.History.Records = slices.Clone(s.records)
	return update
}

func (s *script) signal(name string) {
	s.run.Inbox++
	s.messages = append(s.messages, store.Message{Seq: s.run.Inbox, Topic: store.SignalTopic(name), Outcome: store.PlainValue(nil), At: s.now})
}

func (s *script) effect(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.effects = append(s.effects, name)
}

func (s *script) step(b *exec.Branch, name string) error {
	return b.Step(&steps.Step{Name: name, Run: func(context.Context) (any, error) { s.effect(name); return name, nil }}, new(string))
}

func sleep(b *exec.Branch, d time.Duration) error {
	_, err := ops.Wait(b, "sleep", false, ops.OnDelay(d))
	return err
}

func receive(b *exec.Branch, name string) error {
	_, err := ops.Wait(b, store.SignalTopic(name), false, ops.OnSignal(name, nil))
	return err
}

func (s *script) update(afterMessage int) *host.Update {
	return &host.Update{Row: s.run.Row, Now: s.now, History: store.History{Messages: slices.Clone(s.messages[afterMessage:])}}
}

func (s *script) Append(record *store.Record) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	record.At = s.now
	s.records = append(s.records, *record)
	slices.SortFunc(s.records, func(a, b store.Record) int { return a.Seq - b.Seq })
	return false, nil
}

func (s *script) AppendInTx(_ context.Context, _ host.BeginTx, call func() (*store.Record, error)) (bool, error) {
	record, err := call()
	if err != nil {
		return false, err
	}
	return s.Append(record)
}

func (s *script) StartChild(record *store.Record, child store.Start, _ bool) (bool, error) {
	s.effect("child " + child.Workflow)
	record.Outcome = store.PlainValue(store.Started{ID: store.NewID(), UID: child.UID, Workflow: child.Workflow})
	return s.Append(record)
}

func (s *script) Publish(record *store.Record, items []store.Publication) (bool, error) {
	for _, item := range items {
		s.effect(string(item.Value))
	}
	return s.Append(record)
}

func (s *script) Refresh(change host.Change, afterMessage int) (*host.Update, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.run.Settled = s.run.Settled || change.Settle
	return s.update(afterMessage), nil
}

func (s *script) Park(wait host.Wait) (*host.Update, error) {
	s.parked = wait
	return nil, nil
}

func (s *script) Apply(record *store.Record, _ host.Effect) (bool, error) { return s.Append(record) }

func (s *script) Reply(record *store.Record, _ store.Call) (bool, error) { return s.Append(record) }

func (s *script) ReadSignals(*store.SignalPage) error { return nil }
