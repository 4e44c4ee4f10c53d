package catalog_test

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
)

// A scenario prepares the stand-ins for one successful run of a workflow.
type scenario func(s *stage) play

type play struct {
	// UID is optional.
	UID       string
	Caller    string
	Workflow  string
	Arguments any
	// Drive, if set, is called over and over while the run is open, to be the world that it waits for.
	Drive func(run wire.Run)
	// Check asserts what must hold however the run ended: above all, that no side effect happened twice.
	Check func(run wire.Run)
}

// boundary is the moment just before a step's code runs, or just after it has and before that is recorded.
type boundary struct {
	step string
	// signalled is the call that a signal woke, rather than the step's first.
	signalled bool
	after     bool
}

func (b boundary) String() string {
	name := "before " + b.step
	if b.after {
		name = "after " + b.step
	}
	if b.signalled {
		name += " takes its signal"
	}
	return name
}

func boundaryOf(in stepcall.Invocation) boundary {
	return boundary{step: in.Step, signalled: in.Woke.Signal != ""}
}

// survivesEveryBoundary plays a scenario on each engine: undisturbed, cancelled while queued, and then crashed and
// cancelled at each boundary that the undisturbed run passed.
func survivesEveryBoundary(t *testing.T, prepare scenario) {
	eachEngine(t, func(t *testing.T, c cluster) {
		var boundaries []boundary
		var stages []*stage
		try := func(name string, test func(s *stage, p play)) bool {
			return t.Run(name, func(t *testing.T) {
				s := newStage(t, c)
				stages = append(stages, s)
				p := prepare(s)
				p.UID = cmp.Or(p.UID, newUID())
				test(s, p)
			})
		}
		passed := try("undisturbed", func(s *stage, p play) {
			s.begin(p)
			assert.Equal(s, wire.Completed, s.finish(p, nil).Status)
			for _, in := range s.Invocations(p.UID) {
				if !slices.Contains(boundaries, boundaryOf(in)) {
					boundaries = append(boundaries, boundaryOf(in))
				}
			}
		})
		if !passed {
			return
		}
		try("cancelled while queued", cancelWhileQueued)
		for i, at := range boundaries {
			// A crash before a repeatable step leaves the same history as one after it, which is the harder case.
			if i == 0 || stages[0].isAtMostOnce(at.step) {
				try("crashed "+at.String(), func(s *stage, p play) { crashAt(s, p, at) })
			}
			at.after = true
			try("crashed "+at.String(), func(s *stage, p play) { crashAt(s, p, at) })
			try("cancelled "+at.String(), func(s *stage, p play) { cancelAt(s, p, at) })
		}
		dump := c.dump(t)
		for _, s := range stages {
			for _, secret := range s.Platform.Secrets() {
				assert.False(t, strings.Contains(dump, secret), "%s is in the database", secret)
			}
		}
	})
}

func (s *stage) isAtMostOnce(name string) bool {
	return slices.ContainsFunc(s.catalog.Entries, func(entry *catalog.Entry) bool {
		step, _ := entry.Step(name)
		return step.AtMostOnce
	})
}

func (s *stage) begin(p play) {
	_, err := s.TryStart(p.Caller, p.Workflow, p.UID, p.Arguments)
	require.NoError(s, err)
}

// holdAt stops the run at a boundary, once, until release is called or the step's context ends.
func (s *stage) holdAt(uid string, at boundary) (held <-chan struct{}, release func()) {
	reached, released := make(chan struct{}), make(chan struct{})
	var once sync.Once
	s.Around(func(ctx context.Context, in stepcall.Invocation, invoke func() stepcall.Reply) (reply stepcall.Reply) {
		here, first := boundaryOf(in), false
		if here.after = at.after; in.Run.UID == uid && here == at {
			once.Do(func() { first = true })
		}
		if !first {
			return invoke()
		}
		if at.after {
			reply = invoke()
		}
		close(reached)
		select {
		case <-released:
		case <-ctx.Done():
		}
		if !at.after {
			return stepcall.Reply{Failure: catalog.Failure("HELD", "the worker was stopped before the step ran")}
		}
		return reply
	})
	return reached, sync.OnceFunc(func() { close(released) })
}

// playTo drives the run to a boundary. It reports false if the run ended without passing it, as when a signal
// came so early that there was no wait to project.
func (s *stage) playTo(p play, held <-chan struct{}) (reached bool) {
	s.begin(p)
	s.Eventually("the run reaches the boundary", func() bool {
		select {
		case <-held:
			reached = true
			return true
		default:
			return s.drive(p).Status.Ended()
		}
	})
	return reached
}

func (s *stage) drive(p play) wire.Run {
	run := s.Describe(p.UID)
	if p.Drive != nil && !run.Status.Ended() {
		p.Drive(run)
	}
	return run
}

func crashAt(s *stage, p play, at boundary) {
	held, _ := s.holdAt(p.UID, at)
	if !s.playTo(p, held) {
		s.Skip("the run did not pass this boundary")
	}
	s.Crash()
	run := s.finish(p, &at)
	// Only the loss of an at-most-once step, the run's own or a child's, may fail it.
	if run.Status != wire.Completed {
		require.Equal(s, wire.Failed, run.Status)
		assert.Contains(s, run.Error.Code+run.Error.Message, catalog.CodeMayHaveRun)
	}
}

func cancelAt(s *stage, p play, at boundary) {
	held, release := s.holdAt(p.UID, at)
	if !s.playTo(p, held) {
		s.Skip("the run did not pass this boundary")
	}
	_, err := s.Cancel(p.UID)
	release()
	// The caller's answer is the truth.
	want := wire.Cancelled
	if err != nil {
		require.Equal(s, http.StatusConflict, statusOf(err), err)
		want = wire.Completed
	}
	assert.Equal(s, want, s.finish(p, nil).Status)
}

func cancelWhileQueued(s *stage, p play) {
	s.Replica()
	s.begin(p)
	_, err := s.Cancel(p.UID)
	require.NoError(s, err)
	s.StartWorker()
	run := s.finish(p, nil)
	assert.Equal(s, wire.Cancelled, run.Status)
	assert.Contains(s, run.Error.Message, "no longer wanted")
}

// finish drives the run to its end, and checks what holds for every workflow.
func (s *stage) finish(p play, crashed *boundary) (run wire.Run) {
	s.Eventually("the run ends", func() bool {
		run = s.drive(p)
		return run.Status.Ended()
	})
	s.Eventually("the runs that it started end", func() bool {
		open, err := s.Backend().List(s.Context(), api.ListRequest{Statuses: []wire.Status{wire.Queued, wire.Running, wire.Waiting}, Limit: 1})
		require.NoError(s, err)
		return len(open.Items) == 0
	})
	for _, runtime := range s.Platform.Runtimes.Running() {
		assert.Empty(s, runtime.Environment.Name, "the launched runtime %q was left running", runtime.GivenName)
	}
	for _, grant := range s.Platform.IAM.Grants() {
		assert.True(s, grant.Revoked, "the grant of %s was not released", grant.TaskUID)
	}
	assert.Empty(s, s.Platform.IAM.Reservations())
	s.beganEachStepOnce(p.UID, crashed)
	if p.Check != nil {
		p.Check(run)
	}
	return run
}

// beganEachStepOnce allows a second beginning only to a repeatable step whose outcome a crash lost.
func (s *stage) beganEachStepOnce(uid string, crashed *boundary) {
	began := map[string]int{}
	for _, in := range s.Invocations(uid) {
		if in.Activity == nil && in.Attempt == 1 && !in.Resume && in.Woke.Signal == "" && in.Woke.Child == "" && !in.Woke.Timer && !in.Woke.Again {
			began[in.Step]++
		}
	}
	for step, times := range began {
		if crashed != nil && crashed.step == step && !s.isAtMostOnce(step) {
			times--
		}
		assert.LessOrEqual(s, times, 1, "step %s began again", step)
	}
}
