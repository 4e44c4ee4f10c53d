package conformance

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/recovery"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestAChildThatEndsInAnyWayWakesItsParent(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		parent := durable.Workflow[string, string]{Name: "Parent"}
		ending := durable.Workflow[string, int]{Name: "Ending", Queue: "children"}
		gate := rig.NewGate()
		r.Worker(parent.Handle(func(ctx durable.Context, way string) (string, error) {
			var options []durable.Option
			if way == "deadline" {
				options = append(options, durable.Timeout(50*time.Millisecond))
			}
			n, err := ending.Call(ctx, way, way, options...)
			if failure, ok := errors.AsType[*durable.Error](err); ok {
				return failure.Code, nil
			}
			return fmt.Sprint(n), err
		}))
		handler := ending.Handle(func(ctx durable.Context, way string) (int, error) {
			switch way {
			case "result":
				return 1, nil
			case "error":
				return 0, errDeclined
			case "panic":
				panic("boom")
			case "quarantine":
				return 0, durable.Do(ctx, "poison", gate.Pass)
			}
			return receivePing(ctx, 0)
		})
		version := func(v string) *rig.Node {
			return r.Node(durable.Config{Version: v, Workflows: []durable.Handler{handler}})
		}
		worker := version("v1")
		for way, want := range map[string]string{"result": "1", "error": "DECLINED", "deadline": "DEADLINE_EXCEEDED"} {
			assert.Equal(t, want, rig.Result(r, rig.Start(r, parent, "", way)))
		}

		terminate := func(uid string, run *durable.Run[string], cause error) {
			r.Eventually("the child exists", func() bool { return len(list(r, durable.Filter{UID: uid})) > 0 })
			_ = rig.Stall(r, ending.Run(r.Client(), uid), cause)
			require.NoError(t, r.Client().Terminate(r.Ctx, uid, ""))
			assert.Equal(t, "TERMINATED", rig.Result(r, run))
		}
		terminate("panic", rig.Start(r, parent, "", "panic"), durable.ErrPanic)

		run := rig.Start(r, parent, "parent", "cancel")
		assert.Equal(t, "parent", r.Until("cancel", durable.Waiting).ParentUID)
		require.NoError(t, r.Client().Cancel(r.Ctx, "cancel", ""))
		assert.Equal(t, "CANCELLED", rig.Result(r, run))

		run = rig.Start(r, parent, "", "adoption")
		r.Until("adoption", durable.Waiting)
		worker.Stop(r.Ctx)
		worker = version("v2")
		require.NoError(t, ping.Send(r.Ctx, r.Client(), "adoption", 2))
		assert.Equal(t, "2", rig.Result(r, run))

		run = rig.Start(r, parent, "", "quarantine")
		for range recovery.MaxCrashes {
			rig.Await(r, gate.Entered)
			worker.Crash()
			worker = version("v2")
		}
		terminate("quarantine", run, durable.ErrQuarantined)
	})
}

func TestThreeGenerationsFinishOnOneSlot(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Node(oneSlot(flow.Handle(func(ctx durable.Context, depth int) (int, error) {
			if depth == 0 {
				return 1, nil
			}
			n, err := flow.Call(ctx, "", depth-1)
			return n + 1, err
		})))
		assert.Equal(t, 3, rig.Result(r, rig.Start(r, flow, "", 2)))
	})
}

func TestAChildThatCannotBeStartedIsAnErrorInItsParent(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(child.Handle(double), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, err := child.Call(ctx, "taken", 0)
			assert.ErrorIs(t, err, durable.ErrUIDTaken)
			_, err = child.Call(ctx, strings.Repeat("x", 256), 0)
			assert.ErrorIs(t, err, durable.ErrInvalid)
			_, err = child.Call(ctx, "", 0, durable.OnQueue("No Such"))
			assert.ErrorIs(t, err, durable.ErrInvalid)
			_, err = durable.Workflow[func(), int]{Name: "Child"}.Call(ctx, "", func() {})
			assert.ErrorIs(t, err, durable.ErrBadValue)
			return child.Call(ctx, "free", 4)
		}))
		rig.Start(r, child, "taken", 0)
		assert.Equal(t, 8, rig.Result(r, rig.Start(r, flow, "", 0)))
	})
}

func TestAParentAwaitsHundredsOfChildren(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		handlers := []durable.Handler{child.Handle(double), flow.Handle(func(ctx durable.Context, n int) (sum int, _ error) {
			items := make([]int, n)
			for i := range items {
				items[i] = i
			}
			results, err := durable.Map(ctx, "fan out", items, 100, func(ctx durable.Context, i int) (int, error) { return child.Call(ctx, "", i) })
			for i, result := range results {
				assert.Equal(t, 2*i, result)
				sum += result
			}
			return sum, err
		})}
		r.Worker(handlers...)
		r.Worker(handlers...)
		assert.Equal(t, 300*299, rig.Result(r, rig.Start(r, flow, "parent", 300)))
		page, err := r.Client().List(r.Ctx, durable.Filter{ParentUID: "parent", Limit: 1000})
		require.NoError(t, err)
		assert.Len(t, page.Runs, 300)
	})
}
