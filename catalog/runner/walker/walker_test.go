package walker_test

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/runner/walker"
)

// host answers from a script, as a replay does from records, and notes all that it is asked.
type host struct {
	// replies are each step's, in order. After them a step answers with no value.
	replies map[string][]stepcall.Reply
	// wakes end the waits, in order. After them a wait runs out.
	wakes []walker.Woken
	// limit, if set, is how many calls and waits fit in one history.
	limit, used int

	asked []string
	waits []catalog.Wait
}

func (h *host) note(operation ...any) {
	text, _ := json.Marshal(operation)
	h.asked, h.used = append(h.asked, string(text)), h.used+1
}

func (h *host) Call(in stepcall.Invocation, mode walker.Mode) (reply stepcall.Reply, _ error) {
	h.note(in, mode)
	if script := h.replies[in.Step]; len(script) > 0 {
		reply, h.replies[in.Step] = script[0], script[1:]
	}
	return reply, nil
}

func (h *host) Hold(_ catalog.Turn, section func() error) error { return section() }

func (h *host) Wait(step string, wait catalog.Wait, mode walker.Mode) (walker.Woken, error) {
	h.note(step, wait, mode)
	h.waits = append(h.waits, wait)
	woken := walker.Woken{Elapsed: true}
	if len(h.wakes) > 0 {
		woken, h.wakes = h.wakes[0], h.wakes[1:]
	}
	return woken, nil
}

func (h *host) Settle() error { return nil }
func (h *host) Full() bool    { return h.limit > 0 && h.used >= h.limit }

// walk takes a child run to its end, passing its state on as JSON whenever the history is full.
func (h *host) walk(t *testing.T) (histories int) {
	none := func(context.Context, *catalog.Call, struct{}) (catalog.Answer, error) { return catalog.Done(nil) }
	entry := catalog.Workflow[struct{}]{
		Name: "Scripted", Queue: "q", Project: func(context.Context, *catalog.Call, struct{}, catalog.Activity) error { return nil },
		Steps: []catalog.Step[struct{}]{{Name: "first", Run: none}, {Name: "second", Run: none}, {Name: "end", Run: none, When: catalog.Ending}},
	}.Entry()
	state := &walker.State{Run: catalog.Run{StartedBy: catalog.StartedByRun("parent"), Arguments: []byte("{}")}}
	for histories = 1; ; histories++ {
		err := walker.Walk(h, entry, state)
		if !errors.Is(err, walker.ErrFull) {
			require.NoError(t, err)
			return histories
		}
		carried, err := json.Marshal(state)
		require.NoError(t, err)
		state, h.used = &walker.State{}, 0
		require.NoError(t, json.Unmarshal(carried, state))
	}
}

func awaiting(children ...string) stepcall.Reply {
	return stepcall.Reply{Wait: &catalog.Wait{Children: children}}
}

func ended(child string) walker.Woken {
	return walker.Woken{Signal: walker.ChildEnded, Payload: []byte(strconv.Quote(child))}
}

func (h *host) delays() (delays []time.Duration) {
	for _, wait := range h.waits {
		delays = append(delays, wait.For)
	}
	return delays
}

// eventful has back-offs, a projection that fails, and waits for children.
func eventful() *host {
	flaky := stepcall.Reply{Failure: catalog.Failure("FLAKY", "not yet"), Retryable: true}
	return &host{
		replies: map[string][]stepcall.Reply{
			"first":               {awaiting("a", "b"), awaiting("a", "b"), awaiting("a", "b"), flaky, flaky, {Value: []byte("1")}},
			"second":              {{Wait: &catalog.Wait{For: time.Hour, Reason: "resting"}, State: []byte("2")}},
			walker.ProjectWaiting: {flaky, flaky},
			walker.NotifyParent:   {flaky},
		},
		wakes: []walker.Woken{ended("b"), ended("a")},
	}
}

func TestTheSameAnswersLeadToTheSameCallsAndWaits(t *testing.T) {
	t.Parallel()
	first, replay := eventful(), eventful()
	first.walk(t)
	replay.walk(t)
	assert.Equal(t, first.asked, replay.asked)
	for step, unused := range first.replies {
		assert.Empty(t, unused, step)
	}
}

func TestContinuingAsNewAtAnyPointChangesNothing(t *testing.T) {
	t.Parallel()
	whole := eventful()
	whole.walk(t)
	for limit := 1; limit <= 10; limit++ {
		cut := eventful()
		cut.limit = limit
		assert.Greater(t, cut.walk(t), 1)
		assert.Equal(t, whole.asked, cut.asked, "with histories of %d", limit)
	}
}

func TestAChildThatSendsNothingIsCheckedEachMinute(t *testing.T) {
	t.Parallel()
	h := &host{replies: map[string][]stepcall.Reply{"first": {awaiting("terminated"), awaiting("terminated")}}}
	h.walk(t)
	assert.Equal(t, []time.Duration{time.Minute, time.Minute}, h.delays())
}

func TestAChildThatHasSentItsSignalIsCheckedSoonUntilItHasEnded(t *testing.T) {
	t.Parallel()
	h := &host{
		replies: map[string][]stepcall.Reply{"first": {awaiting("a", "b"), awaiting("a", "b"), awaiting("a", "b"), awaiting("b")}},
		wakes:   []walker.Woken{ended("a")},
	}
	h.walk(t)
	assert.Equal(t, []time.Duration{time.Minute, 20 * time.Millisecond, 40 * time.Millisecond, time.Minute}, h.delays())
}

func TestABackoffIsTheRecordedOneAndThePolicysOnlyForAnOlderReply(t *testing.T) {
	t.Parallel()
	older := stepcall.Reply{Failure: catalog.Failure("FLAKY", "not yet"), Retryable: true}
	recorded := older
	recorded.Backoff = time.Hour
	h := &host{replies: map[string][]stepcall.Reply{"first": {older, recorded}}}
	h.walk(t)
	assert.Equal(t, []time.Duration{500 * time.Millisecond, time.Hour}, h.delays())
}
