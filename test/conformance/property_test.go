package conformance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/recovery"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// instruction is one operation of a random workflow. Its name is unique in the whole program.
type instruction struct {
	Kind, Name string
	Bodies     [][]instruction
}

var interpreter = durable.Workflow[[]instruction, []string]{Name: "Interpreter"}

func randomProgram(random *rand.Rand, prefix string, depth int, inChild bool) (program []instruction) {
	kinds := []string{"step", "once", "flaky", "failing", "sleep", "timeout", "receive", "child", "branches"}
	for i := range 2 + random.IntN(4-depth) {
		in := instruction{Kind: kinds[random.IntN(len(kinds)-2*min(depth/2, 1))], Name: fmt.Sprint(prefix, ".", i)}
		switch in.Kind {
		case "receive":
			if inChild {
				in.Kind = "step"
			}
		case "child":
			in.Bodies = [][]instruction{randomProgram(random, in.Name, depth+1, true)}
		case "branches":
			in.Bodies = [][]instruction{randomProgram(random, in.Name+"a", depth+1, inChild), randomProgram(random, in.Name+"b", depth+1, inChild)}
		}
		program = append(program, in)
	}
	return program
}

// sizeableProgram is long enough to be worth crashing, and short enough to crash at every write.
func sizeableProgram(seed int, prefix string) []instruction {
	for random := rand.New(rand.NewPCG(2, uint64(seed))); ; {
		program := randomProgram(random, prefix, 0, false)
		if trace, _ := expected(program); len(trace) >= 7 && len(trace) <= 10 {
			return program
		}
	}
}

// expected is the program's result, worked out without the engine, and the signals that it needs.
func expected(program []instruction) (trace, signals []string) {
	for _, in := range program {
		if trace = append(trace, in.Kind+" "+in.Name); in.Kind == "receive" {
			signals = append(signals, in.Name)
		}
		for _, body := range in.Bodies {
			innerTrace, innerSignals := expected(body)
			trace, signals = append(trace, innerTrace...), append(signals, innerSignals...)
		}
	}
	return trace, signals
}

// witness sees commits and side effects from outside the engine, and checks one against the other.
type witness struct {
	t              *testing.T
	calls, commits *rig.Tally
	// lost is set once the node that this witness is in has been cut off.
	lost atomic.Bool
	// interrupted is set if a fault may cost an at-most-once step its outcome.
	interrupted bool
}

func (w *witness) sawCommit(batches []*store.Batch) {
	for _, batch := range batches {
		for _, entry := range batch.Appends {
			if entry.Result == store.Written {
				w.commits.Add(entry.Record.Name + " " + string(entry.Record.Phase))
			}
		}
	}
}

func (w *witness) interpret(ctx durable.Context, program []instruction) (trace []string, _ error) {
	for _, in := range program {
		inner, err := w.perform(ctx, in)
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", in.Kind, in.Name, err)
		}
		trace = append(append(trace, in.Kind+" "+in.Name), inner...)
	}
	return trace, nil
}

func (w *witness) perform(ctx durable.Context, in instruction) ([]string, error) {
	switch signal := (durable.Signal[int]{Name: in.Name}); in.Kind {
	case "sleep":
		return nil, durable.Sleep(ctx, time.Millisecond)
	case "timeout":
		_, err := signal.Receive(ctx, time.Millisecond)
		assert.ErrorIs(w.t, err, durable.ErrTimeout)
		return nil, nil
	case "receive":
		for want := range 2 {
			got, err := signal.Receive(ctx, time.Hour)
			if err != nil || got != want {
				return nil, errors.Join(err, fmt.Errorf("signal %d came in place of %d", got, want))
			}
		}
		_, err := signal.Receive(ctx, 0)
		assert.ErrorIs(w.t, err, durable.ErrTimeout, "each signal is consumed once")
		return nil, nil
	case "child":
		return interpreter.Call(ctx, in.Name, in.Bodies[0])
	case "branches":
		traces, err := durable.Map(ctx, in.Name, in.Bodies, 2, w.interpret)
		return slices.Concat(traces...), err
	}
	return nil, w.step(ctx, in)
}

func (w *witness) step(ctx durable.Context, in instruction) error {
	option := durable.Retry(durable.RetryPolicy{Attempts: 2, Delay: time.Millisecond})
	if in.Kind == "once" {
		option = durable.AtMostOnce()
	}
	call, err := durable.Step(ctx, in.Name, func(ctx context.Context) (int, error) {
		call := w.calls.Add(in.Name)
		if in.Kind == "once" {
			assert.Equal(w.t, 1, call, "%s is at most once", in.Name)
			assert.Positive(w.t, w.commits.Get(in.Name+" begun"), "%s is recorded before it is attempted", in.Name)
		}
		// A step that a lost worker had already set out on may be scheduled after its heir's record.
		if !w.lost.Load() {
			assert.Zero(w.t, w.commits.Get(in.Name+" done"), "%s is recorded, and runs again", in.Name)
		}
		if in.Kind == "failing" || in.Kind == "flaky" && durable.StepAttempt(ctx) == 1 {
			return 0, errDeclined
		}
		return call, nil
	}, option)
	assert.Positive(w.t, w.commits.Get(in.Name+" done"), "%s is seen before it is committed", in.Name)
	// Whichever call was recorded, every execution must see that one.
	w.calls.Add(fmt.Sprint("seen ", in.Name, " ", call, " ", err))
	if in.Kind == "failing" && errors.Is(err, errDeclined) || in.Kind == "once" && w.interrupted && errors.Is(err, durable.ErrMayHaveRun) {
		return nil
	}
	return err
}

type fault string

const (
	// The node acts on its write, and crashes before the next.
	crashAfterAck fault = "a crash after the acknowledgement of"
	crashAtCommit fault = "a crash at the commit of"
	lostAck       fault = "a lost acknowledgement of"
	// thaw is a crash after a write, from which the node comes back while its heir is at work.
	thaw fault = "a freeze after"
)

// suffer runs a program with one fault at its nth write. It reports whether there was an nth write.
func suffer(t *testing.T, r *rig.Rig, uid string, program []instruction, f fault, nth int) bool {
	w := &witness{t: t, calls: &rig.Tally{}, commits: &rig.Tally{}, interrupted: f != lostAck}
	victim, struck := r.Worker(interpreter.Handle(w.interpret)), make(chan struct{})
	var writes atomic.Int64
	strike := sync.OnceFunc(func() {
		w.lost.Store(f != lostAck)
		victim.CutOff(f != lostAck)
		close(struck)
	})
	victim.After(func(batches []*store.Batch) error {
		w.sawCommit(batches)
		if !rig.Writes(batches) {
			return nil
		}
		if writes.Add(1) == int64(nth) {
			if strike(); f != crashAfterAck {
				return rig.ErrCut
			}
		}
		return nil
	})

	// Alternately the victim's own start, which skips the queue, and another process's.
	starting, stopStarting := context.WithCancel(r.Ctx)
	defer stopStarting()
	started := make(chan struct{})
	go func() {
		defer close(started)
		if nth%2 == 1 {
			_, _ = interpreter.Start(starting, victim.Client, uid, program)
		}
	}()
	select {
	case <-started:
	case <-struck:
	}
	run := rig.Start(r, interpreter, uid, program)
	want, signals := expected(program)
	for _, name := range signals {
		for n := range 2 {
			require.NoError(t, durable.Signal[int]{Name: name}.Send(r.Ctx, r.Client(), uid, n))
		}
	}

	ended := make(chan struct{})
	go func() { defer close(ended); _ = r.Client().Wait(r.Ctx, uid) }()
	select {
	case <-ended:
	case <-struck:
		if f != lostAck {
			victim.DeclareDead()
			w := &witness{t: t, calls: w.calls, commits: w.commits, interrupted: true}
			heir := r.Node(durable.Config{Workflows: []durable.Handler{interpreter.Handle(w.interpret)}}, rig.Prepare(func(n *rig.Node) {
				n.After(func(batches []*store.Batch) error { w.sawCommit(batches); return nil })
			}))
			defer heir.Stop(r.Ctx)
			if f == thaw {
				_, _, _ = recovery.RecoverOrphans(r.Ctx, heir.Runner())
				victim.CutOff(false)
			} else {
				victim.Crash()
			}
		}
		// The sweep would wait a second for the jobs that the victim fetched.
		r.Eventually("the run ends", func() bool {
			_, _, _ = recovery.RerouteStranded(r.Ctx, r.Observer().Runner(), 20*time.Millisecond)
			return r.Describe(uid).Status.Ended()
		})
	}
	assert.Equal(t, want, rig.Result(r, run))
	if f == thaw || f == lostAck || writes.Load() < int64(nth) {
		victim.Stop(r.Ctx)
	} else {
		victim.Crash()
	}

	seen := map[string]string{}
	for name := range w.calls.All() {
		if fields := strings.Fields(name); fields[0] == "seen" {
			assert.Empty(t, seen[fields[1]], "executions saw different outcomes: %s", name)
			seen[fields[1]] = name
		}
	}
	return writes.Load() >= int64(nth)
}

func TestRandomWorkflowsKeepThePromisesThroughAFaultAtEveryWrite(t *testing.T) {
	t.Parallel()
	for store, seeds := range map[string]int{"memory": 10, "postgres": 1} {
		for seed := range seeds {
			for _, f := range []fault{crashAfterAck, crashAtCommit, lostAck, thaw} {
				t.Run(fmt.Sprintf("%s/seed %d/%s each write", store, seed, f), func(t *testing.T) {
					t.Parallel()
					r := map[string]func(*testing.T) *rig.Rig{"memory": rig.Memory, "postgres": rig.Postgres}[store](t)
					nth := 1
					for reached := true; reached && !t.Failed(); nth++ {
						uid := fmt.Sprint("write-", nth)
						reached = suffer(t, r, uid, sizeableProgram(seed, uid), f, nth)
					}
					assert.Greater(t, nth, 8)
				})
			}
		}
	}
}
