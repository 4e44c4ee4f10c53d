package exec_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/store"
)

func TestARunIsReplayedUpToWhereItParkedAndGoesOnFromThere(t *testing.T) {
	s := newScript(t)
	body := func(b *exec.Branch) error {
		return errors.Join(s.step(b, "quote"), receive(b, "approved"), ops.Publish(b, store.PublishedStream, "log", "approved"),
			sleep(b, time.Hour), s.step(b, "charge"))
	}
	require.Nil(t, s.resume(body))
	assert.Equal(t, []string{"signal:approved"}, s.parked.Topics)

	s.signal("approved")
	require.Nil(t, s.resume(body))
	assert.Equal(t, s.now.Add(time.Hour), s.parked.WakeAt)

	s.now = s.parked.WakeAt
	assert.Equal(t, &host.Ending{Outcome: &store.Outcome{Value: "null"}}, s.resume(body))
	assert.Equal(t, []string{"quote", `"approved"`, "charge"}, s.effects)
}

func TestAnAtMostOnceStepThatBeganIsNotCalledAgain(t *testing.T) {
	s := newScript(t)
	s.records = []store.Record{{Seq: 1, Key: durabletype.Key{Kind: durabletype.KindStep, Name: "wire"}, Phase: store.PhaseBegun}}
	var err error
	_ = s.resume(func(b *exec.Branch) error { err = s.step(b, "wire"); return nil })
	assert.ErrorIs(t, err, durabletype.ErrMayHaveRun)
	assert.Empty(t, s.effects)
}

func TestABranchThatEndedWithItsParentGetsNoFurtherOnReplay(t *testing.T) {
	s := newScript(t)
	body := func(b *exec.Branch) error {
		outer, _ := b.Go("outer", nil, func(b *exec.Branch) error {
			_, _ = b.Go("inner", nil, func(b *exec.Branch) error { return errors.Join(receive(b, "late"), s.step(b, "never")) })
			return s.step(b, "work")
		})
		return errors.Join(b.Join(outer), receive(b, "go"))
	}
	require.Nil(t, s.resume(body))
	s.signal("late")
	s.signal("go")
	require.NotNil(t, s.resume(body))
	assert.Equal(t, []string{"work"}, s.effects)
}

func TestCodeThatSkipsARecordDoesNothingUntilItHasBeenRehearsed(t *testing.T) {
	s := newScript(t)
	require.Nil(t, s.resume(func(b *exec.Branch) error {
		return errors.Join(s.step(b, "fax"), s.step(b, "charge"), receive(b, "go"))
	}))
	s.run.Build, s.run.Position = "old", s.parked.Position
	s.signal("go")

	without := func(b *exec.Branch) error {
		return errors.Join(s.step(b, "charge"), receive(b, "go"), s.step(b, "ship"))
	}
	assert.True(t, s.resume(without).Disagreed)
	assert.Equal(t, `drops step "fax"`, s.rehearse(without).Reason)
	assert.Equal(t, durabletype.Stalls, s.rehearse(func(b *exec.Branch) error { return errors.Join(s.step(b, "text"), without(b)) }).Outlook)
	assert.Equal(t, []string{"fax", "charge"}, s.effects)
	assert.Len(t, s.records, 2)
}
