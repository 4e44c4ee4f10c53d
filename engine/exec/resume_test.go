package exec_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// slowHost takes a minute to read the row, and lingers in vain.
type slowHost struct{ *script }

func (h slowHost) Refresh(change host.Change, afterMessage int) (*host.Update, error) {
	time.Sleep(time.Minute)
	return h.script.Refresh(change, afterMessage)
}

func (h slowHost) Park(wait host.Wait) (*host.Update, error) {
	if wait.Brief {
		return h.update(wait.LastMessage), nil
	}
	return h.script.Park(wait)
}

// lingerBeside executes a busy run that begins a long wait once its other branch has blocked.
func (s *script) lingerBeside(other func(*exec.Branch) error, before func(), changed <-chan *store.Outcome) {
	s.run.Build = s.config().Build
	x := exec.New(s.config(), asBody(func(b *exec.Branch) error {
		_, _ = b.Go("other", nil, other)
		time.Sleep(time.Second)
		before()
		_, err := ops.Wait(b, "race", false, ops.OnSignal("never", nil), ops.OnDelay(time.Hour))
		return err
	}), &s.run)
	defer x.Evict()
	update := s.history()
	update.Linger = time.Second
	_ = x.Resume(s.t.Context(), slowHost{s}, update, changed)
}

func (s *script) hasTimer() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.records, func(record store.Record) bool { return record.Phase == store.PhaseTimer })
}

func TestATimerThatIsPutOffBeginsOnceAnotherBranchGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, changed, begun := newScript(t), make(chan *store.Outcome), false
		s.lingerBeside(func(b *exec.Branch) error {
			_ = receive(b, "go")
			return b.Step(&steps.Step{Name: "long", Run: func(context.Context) (any, error) {
				time.Sleep(time.Minute)
				begun = s.hasTimer()
				return "", nil
			}}, new(string))
		}, func() {
			s.signal("go")
			changed <- nil // The wait begins while the row is being read.
		}, changed)
		assert.True(t, begun)
	})
}

func TestATimerIsNotPutOffPastAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScript(t)
		s.run.Paused = true
		s.lingerBeside(func(b *exec.Branch) error { return s.step(b, "held") }, func() {}, nil)
		assert.Empty(t, s.effects)
		assert.True(t, s.hasTimer())
	})
}
