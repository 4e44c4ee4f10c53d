package conformance

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func deploy(r *rig.Rig, version string, workflows ...durable.Handler) *rig.Node {
	return r.Node(durable.Config{Version: version, Workflows: workflows, StepGrace: 20 * time.Millisecond})
}

func TestRunsStayWithALiveVersionAndAreAdoptedWhenItIsGone(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		gate := rig.NewGate()
		traced := durable.Workflow[string, []string]{Name: "Traced"}
		handler := func(version string) durable.Handler {
			return traced.Handle(func(ctx durable.Context, state string) ([]string, error) {
				where := func(context.Context) (string, error) { return version, nil }
				first, _ := durable.Step(ctx, "first", where)
				if state == "running" {
					_ = durable.Do(ctx, "long", gate.Pass)
				} else {
					_, _ = receivePing(ctx, 0)
				}
				last, err := durable.Step(ctx, "last", where)
				return []string{first, last}, err
			})
		}
		v1 := deploy(r, "v1", handler("v1"))
		runs := map[string]*durable.Run[[]string]{}
		for _, state := range []string{"stays", "waiting", "queued", "running"} {
			runs[state] = rig.Start(r, traced, state, state)
		}
		rig.Await(r, gate.Entered)
		for _, state := range []string{"stays", "waiting", "queued"} {
			r.Until(state, durable.Waiting)
		}
		v2 := deploy(r, "v2", handler("v2"))

		// The signal comes through v2, which could take the run on the spot.
		require.NoError(t, ping.Send(r.Ctx, v2.Client, "stays", 0))
		assert.Equal(t, []string{"v1", "v1"}, rig.Result(r, runs["stays"]))
		assert.Empty(t, r.Describe("stays").Retired)

		v1.CutOff(true)
		require.NoError(t, ping.Send(r.Ctx, v2.Client, "queued", 0))
		assert.Equal(t, durable.Queued, r.Describe("queued").Status)
		v1.Crash()
		gate.Open()
		assert.Equal(t, []string{"v1", "v2"}, rig.Result(r, runs["queued"]))
		assert.Equal(t, []string{"v1", "v2"}, rig.Result(r, runs["running"]))
		assert.Equal(t, "v1", r.Describe("waiting").Version, "a deploy doesn't touch a waiting run")
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "waiting", 0))
		assert.Equal(t, []string{"v1", "v2"}, rig.Result(r, runs["waiting"]))

		adopted := r.Describe("running")
		assert.Equal(t, "v2", adopted.Version)
		require.Len(t, adopted.Retired, 1)
		assert.Equal(t, "v1 adopted", adopted.Retired[0].Version+" "+adopted.Retired[0].Reason)
	})
}

func TestAnAdoptedRunKeepsAllThatItHadForwardAndBack(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		gate, keys, buffered := rig.NewGate(), make(chan string, 3), durable.Signal[int]{Name: "buffered"}
		handlers := func(version string) []durable.Handler {
			return []durable.Handler{child.Handle(receivePing), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
				if version == "v2" {
					_, _ = durable.Step(ctx, "added", tally.Step("added"))
				}
				paid, _ := durable.Step(ctx, "pay", tally.Step("pay"), durable.AtMostOnce())
				kid, _ := child.Child(ctx, "kid", 0)
				timer := durable.Go(ctx, "timer", func(ctx durable.Context) (int, error) { return 0, durable.Sleep(ctx, time.Hour) })
				_ = durable.Do(ctx, "long", func(ctx context.Context) error { keys <- durable.StepKey(ctx); return gate.Pass(ctx) })
				early, _ := buffered.Receive(ctx, 0)
				fromKid, _ := kid.Wait(ctx)
				_, _ = durable.Step(ctx, "sum", tally.Step(fmt.Sprint("sum ", paid+early+fromKid)))
				_, err := timer.Wait(ctx)
				_, _ = durable.Step(ctx.WithoutCancel(), "clean up", tally.Step("clean up on "+version))
				return 0, err
			})}
		}
		worker := deploy(r, "v1", handlers("v1")...)
		run := rig.Start(r, flow, "run", 0)
		require.NoError(t, buffered.Send(r.Ctx, r.Client(), "run", 10))
		rig.Await(r, gate.Entered)
		var sleepBegan time.Time
		r.Eventually("its timer is set", func() bool {
			for _, step := range r.Describe("run").Steps {
				if step.Name == "sleep" {
					sleepBegan = step.StartedAt
				}
			}
			return !sleepBegan.IsZero()
		})
		for _, version := range []string{"v2", "v1"} {
			next := deploy(r, version, handlers(version)...)
			worker.Stop(r.Ctx)
			worker = next
			rig.Await(r, gate.Entered)
		}
		gate.Open()
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "kid", 100))
		r.Eventually("it has summed", func() bool { return tally.Get("sum 111") == 1 })
		assert.True(t, r.Until("run", durable.Waiting).WakeAt.Equal(sleepBegan.Add(time.Hour)))

		worker.Stop(r.Ctx)
		require.NoError(t, r.Client().Cancel(r.Ctx, "run", ""))
		deploy(r, "v3", handlers("v3")...)
		rig.Failure(r, run, durable.ErrCancelled)
		assert.Equal(t, map[string]int{"pay": 1, "added": 1, "sum 111": 1, "clean up on v3": 1}, tally.All())
		assert.Equal(t, 3, r.Describe("run").Generation)
		key := <-keys
		assert.Equal(t, []string{key, key}, []string{<-keys, <-keys})
	})
}

func TestRenamingAnAtMostOnceStepNeverRunsItASecondTime(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		paying := func(name string) durable.Handler {
			return flow.Handle(func(ctx durable.Context, _ int) (int, error) {
				n, _ := durable.Step(ctx, name, tally.Step("paid"), durable.AtMostOnce())
				_, err := receivePing(ctx, 0)
				return n, err
			})
		}
		v1 := deploy(r, "v1", paying("pay"))
		run := rig.Start(r, flow, "run", 0)
		r.Until("run", durable.Waiting)
		v1.Stop(r.Ctx)

		v2 := deploy(r, "v2", paying("charge"))
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 0))
		message := rig.Stall(r, run, durable.ErrMismatch).Message
		assert.Contains(t, message, `"charge"`)
		assert.Contains(t, message, `"pay"`)
		v2.Stop(r.Ctx)

		deploy(r, "v3", paying("pay"))
		assert.Equal(t, 1, rig.Result(r, run))
		assert.Equal(t, 1, tally.Get("paid"))
	})
}

func TestANewAtMostOnceStepWaitsForSlowerBranchesToReplay(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		r.Node(durable.Config{Workflows: []durable.Handler{flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			replay := tally.Add("executions") > 1
			slow := durable.Go(ctx, "slow", func(ctx durable.Context) (int, error) {
				if replay {
					time.Sleep(20 * time.Millisecond)
				}
				return durable.Step(ctx, "old", tally.Step("old"), durable.AtMostOnce())
			})
			_, _ = receivePing(ctx, 0)
			_, _ = durable.Step(ctx, "new", tally.Step("new"), durable.AtMostOnce())
			return slow.Wait(ctx)
		})}}, rig.NoCache)
		run := rig.Start(r, flow, "run", 0)
		r.Until("run", durable.Waiting)
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 0))
		assert.Equal(t, 1, rig.Result(r, run))
		assert.Equal(t, map[string]int{"executions": 2, "old": 1, "new": 1}, tally.All())
	})
}

func TestARecordThatNoLongerDecodesStopsTheRunResumably(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		counting := flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			n, _ := durable.Step(ctx, "step", tally.Step("step"))
			_, err := receivePing(ctx, 0)
			return n, err
		})
		v1 := deploy(r, "v1", counting)
		run := rig.Start(r, flow, "run", 0)
		r.Until("run", durable.Waiting)
		v1.Stop(r.Ctx)

		v2 := deploy(r, "v2", flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, _ = durable.Step(ctx, "step", func(context.Context) (string, error) { return "", nil })
			return -1, nil
		}))
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "run", 0))
		assert.Contains(t, rig.Stall(r, run, durable.ErrMismatch).Message, `step "step"`)
		v2.Stop(r.Ctx)

		deploy(r, "v1", counting)
		assert.Equal(t, 1, rig.Result(r, run))
	})
}
