package conformance

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// logBuffer keeps a client's log.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logBuffer) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *logBuffer) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

func explode(durable.Context, int) (int, error) {
	var missing *int
	return *missing, nil
}

func TestAPanicInAChildEndsNeitherItNorItsParentAndARollbackCompletesBoth(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		parent := flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			n, err := child.Call(ctx, "child", 0)
			if err != nil {
				e.do(ctx, "compensate")
			}
			return n, err
		})
		good := child.Handle(func(ctx durable.Context, _ int) (int, error) {
			first, _ := receivePing(ctx, 0)
			second, err := receivePing(ctx, 0)
			return first + second, err
		})
		v1 := deploy(r, "v1", parent, good)
		run := rig.Start(r, flow, "run", 0)
		r.Until("child", durable.Waiting)
		v1.Stop(r.Ctx)

		v2 := deploy(r, "v2", parent, child.Handle(explode))
		send(r, "child", 1)
		assert.Contains(t, rig.Stall(r, child.Run(r.Client(), "child"), durable.ErrPanic).Message, "nil pointer")
		send(r, "child", 2)
		assert.Nil(t, r.Until("run", durable.Waiting).Stalled)
		v2.Stop(r.Ctx)

		deploy(r, "v1", parent, good)
		assert.Equal(t, 3, rig.Result(r, run))
		assert.Empty(t, e.All())
	})
}

func TestAStallShowsEverywhereAndIsLoggedOnce(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		log := &logBuffer{}
		worker := r.Node(durable.Config{Version: "bad", Logger: log.logger(), Heartbeat: 10 * time.Millisecond,
			Workflows: []durable.Handler{flow.Handle(explode), child.Handle(receivePing)}})
		rig.Start(r, child, "healthy", 0)
		r.Until("healthy", durable.Waiting)
		run := rig.Start(r, flow, "run", 0)
		_ = rig.Stall(r, run, durable.ErrPanic)
		assert.ErrorIs(t, r.Client().Wait(r.Ctx, "run"), durable.ErrStalled)

		described := r.Describe("run")
		assert.Equal(t, durable.Waiting, described.Status)
		assert.Nil(t, described.Error)
		assert.Empty(t, described.Version, "it has lost its pin")
		assert.Equal(t, "bad", described.Stalled.Version)
		assert.Contains(t, string(described.Stalled.Cause.Details), "stalls_test.go")
		assert.ErrorIs(t, r.Client().Accept(r.Ctx, "run"), durable.ErrConflict, "a panic is no doubt")
		assert.ErrorIs(t, r.Client().Accept(r.Ctx, "healthy"), durable.ErrConflict)

		uids := func(filter durable.Filter) (found []string) {
			for _, run := range list(r, filter) {
				found = append(found, run.UID)
			}
			return found
		}
		assert.Equal(t, []string{"run"}, uids(durable.Filter{Stalled: true}))
		assert.Equal(t, []string{"healthy", "run"}, uids(durable.Filter{Statuses: []durable.Status{durable.Waiting}}))
		assert.Empty(t, uids(durable.Filter{Stalled: true, Statuses: []durable.Status{durable.Failed}}))
		operations, err := r.Client().Operations(r.Ctx)
		require.NoError(t, err)
		assert.Equal(t, map[string]int{"Flow": 1}, operations.Stalled)

		// Neither a signal nor the sweeps that pass meanwhile have the same build try it again.
		send(r, "run", 0)
		send(r, "healthy", 0)
		r.Until("healthy", durable.Completed)
		worker.Stop(r.Ctx)
		assert.Equal(t, described.Stalled.Since, r.Describe("run").Stalled.Since)
		assert.Equal(t, 1, log.count("a run has stalled"))
	})
}

func TestARunThatStallsOnACanaryGoesToTheBuildThatIsStillAlive(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		deploy(r, "v1", flow.Handle(double))
		canary := deploy(r, "v2", flow.Handle(explode))
		for n := range 20 {
			run, err := flow.Start(r.Ctx, canary.Client, "", n)
			require.NoError(t, err)
			assert.Equal(t, 2*n, rig.Result(r, run))
		}
	})
}

func TestAPanicLetsAnAtMostOnceStepInAnotherBranchFinish(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		gate, panicked := rig.NewGate(), make(chan struct{})
		code := func(sibling func()) durable.Handler {
			return flow.Handle(func(ctx durable.Context, _ int) (int, error) {
				wire := durable.GoStep(ctx, "wire", func(ctx context.Context) (int, error) { return e.Add("wire"), gate.Pass(ctx) }, durable.AtMostOnce())
				_, _ = receivePing(ctx, 0)
				sibling()
				return wire.Wait(ctx)
			})
		}
		bad := deploy(r, "bad", code(func() { close(panicked); panic("boom") }))
		run := rig.Start(r, flow, "run", 0)
		rig.Await(r, gate.Entered)
		send(r, "run", 0)
		rig.Await(r, panicked)
		time.Sleep(60 * time.Millisecond) // Longer than an ordinary step's grace.
		gate.Open()
		_ = rig.Stall(r, run, durable.ErrPanic)
		bad.Stop(r.Ctx)
		deploy(r, "good", code(func() {}))
		assert.Equal(t, 1, rig.Result(r, run))
	})
}

func TestAStalledRunThatCanReplayCleansUpWhenItIsCancelled(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		run := rig.Start(r, flow, "run", 0)
		require.NoError(t, durable.Signal[string]{Name: "ping"}.Send(r.Ctx, r.Client(), "run", "text"))
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, err := receivePing(ctx, 0)
			return e.do(ctx.WithoutCancel(), "release"), err
		}))
		_ = rig.Stall(r, run, durable.ErrBadValue)
		require.NoError(t, r.Client().Cancel(r.Ctx, "run", ""))
		rig.Failure(r, run, durable.ErrCancelled)
		assert.Equal(t, 1, e.Get("release"))
	})
}

func TestTerminateEndsARunWhereverItIsAndCancelsItsChildren(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		gate, interrupted := rig.NewGate(), make(chan error, 1)
		way := durable.Workflow[string, int]{Name: "Way"}
		r.Worker(child.Handle(receivePing), way.Handle(func(ctx durable.Context, way string) (int, error) {
			_, _ = child.Child(ctx, way+"-child", 0)
			switch way {
			case "stalled":
				return explode(ctx, 0)
			case "running":
				_ = durable.Do(ctx, "long", func(ctx context.Context) error { interrupted <- gate.Pass(ctx); return nil })
			case "settled":
				_ = ctx.Settle()
			}
			_, err := receivePing(ctx, 0)
			return e.do(ctx.WithoutCancel(), "clean up"), err
		}))
		for _, uid := range []string{"stalled", "running", "settled"} {
			run := rig.Start(r, way, uid, uid)
			switch uid {
			case "stalled":
				_ = rig.Stall(r, run, durable.ErrPanic)
				require.NoError(t, r.Client().Cancel(r.Ctx, uid, "please"))
				_ = rig.Stall(r, run, durable.ErrPanic)
			case "running":
				rig.Await(r, gate.Entered)
			default:
				r.Until(uid, durable.Waiting)
			}
			require.NoError(t, r.Client().Terminate(r.Ctx, uid, "enough", durable.By("operator")))
			assert.Equal(t, "enough", rig.Failure(r, run, durable.ErrTerminated).Message)
			ended := r.Describe(uid)
			assert.Equal(t, durable.Cancelled, ended.Status)
			assert.Nil(t, ended.Stalled)
			assert.True(t, ended.Cancel.Terminated && ended.Cancel.By == "operator")
			r.Until(uid+"-child", durable.Cancelled)
			assert.ErrorIs(t, r.Client().Terminate(r.Ctx, uid, ""), durable.ErrEnded)
		}
		assert.ErrorIs(t, rig.Await(r, interrupted), durable.ErrInterrupted)
		assert.Empty(t, e.All())
		assert.ErrorIs(t, r.Client().Terminate(r.Ctx, "nobody", ""), durable.ErrNotFound)
	})
}

func TestACancelledRunWhoseVerdictNoKeyOpensStalls(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var e effects
		era := func(version string, key byte, steps ...string) *rig.Node {
			return r.Node(durable.Config{Version: version, Codec: codecOf(t, key), Workflows: []durable.Handler{flow.Handle(func(ctx durable.Context, _ int) (int, error) {
				for _, step := range steps {
					e.do(ctx, step)
				}
				_, _ = receivePing(ctx, 0)
				return receivePing(ctx, 0)
			})}})
		}
		parks := func(worker *rig.Node) {
			r.Eventually("the run waits", func() bool { return list(r, durable.Filter{})[0].Status == durable.Waiting })
			worker.Stop(r.Ctx)
		}
		rig.Start(r, flow, "run", 0)
		parks(era("v1", 1, "old"))
		send(r, "run", 0)
		parks(era("v2", 1, "new", "old"))
		keyless := era("v2", 2, "new", "old")
		require.NoError(t, keyless.Cancel(r.Ctx, "run", ""))
		assert.Contains(t, rig.Stall(r, flow.Run(keyless.Client, "run"), durable.ErrMismatch).Message, "restore its key")
	})
}

func TestAStallThatAnOlderProgramErasedIsFoundAgain(t *testing.T) {
	r := postgres(t)
	config := durable.Config{Workflows: []durable.Handler{flow.Handle(explode)}, Heartbeat: 50 * time.Millisecond}
	r.Node(config)
	run := rig.Start(r, flow, "run", 0)
	_ = rig.Stall(r, run, durable.ErrPanic)
	// A program of schema version 1 saves only the details that it knows.
	execute(r, "UPDATE durable.run SET detail = '', updated_at = updated_at - interval '1 hour'")
	_ = rig.Stall(r, run, durable.ErrPanic)
}
