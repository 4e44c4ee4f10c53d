package conformance

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestACancelledChildCleansUpAndItsParentGoesOn(t *testing.T) {
	throughFaults(t, "cancel-child:", func(t *testing.T, r *rig.Rig, work func(...durable.Handler)) {
		gate := rig.NewGate()
		gate.Open()
		work(child.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, err := receivePing(ctx, 0)
			return 0, errors.Join(err, durable.Do(ctx.WithoutCancel(), "clean up", gate.Pass))
		}), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			doomed, _ := child.Child(ctx, "doomed", 0, durable.OnParentEnd(durable.DetachChild))
			_, _ = child.Child(ctx, "other", 0)
			_, _ = receivePing(ctx, 0)
			assert.NoError(t, doomed.Cancel(ctx))
			_, err := doomed.Wait(ctx)
			assert.ErrorIs(t, err, durable.ErrCancelled)
			assert.NoError(t, doomed.Cancel(ctx), "it has ended")
			return durable.Step(ctx, "go on", give(1))
		}))
		run := rig.Start(r, flow, "parent", 0)
		r.Until("doomed", durable.Waiting)
		send(r, "parent", 0)
		assert.Equal(t, 1, rig.Result(r, run))
		assert.NotEmpty(t, gate.Entered)
		assert.Nil(t, r.Describe("other").Cancel)
	})
}

func TestACancelledBranchGivesWayWithAllThatItStarted(t *testing.T) {
	t.Parallel()
	for _, record := range []string{"cancel-branch:", "cancel-children:", "clean up"} {
		t.Run(record, func(t *testing.T) {
			throughFaults(t, record, func(t *testing.T, r *rig.Rig, work func(...durable.Handler)) {
				var calls rig.Tally
				gate := rig.NewGate()
				work(child.Handle(receivePing), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
					_, _ = child.Child(ctx, "the root's", 0)
					bystander := durable.Go(ctx, "work too", func(ctx durable.Context) (int, error) {
						return durable.Signal[int]{Name: "other"}.Receive(ctx, durable.Forever)
					})
					doomed := durable.Go(ctx, "work", func(ctx durable.Context) (int, error) {
						_, _ = child.FindChild(ctx, "the root's")
						_, _ = child.Child(ctx.WithoutCancel(), "spared", 0)
						below := []*durable.Future[int]{
							durable.Go(ctx, "call", func(ctx durable.Context) (int, error) { return child.Call(ctx, "started", 0) }),
							durable.Go(ctx, "sleep", func(ctx durable.Context) (int, error) { return 0, durable.Sleep(ctx, time.Hour) }),
						}
						assert.ErrorIs(t, durable.Do(ctx, "in flight", gate.Pass), durable.ErrCancelled)
						for _, future := range below {
							_, err := future.Wait(ctx)
							assert.ErrorIs(t, err, durable.ErrCancelled)
						}
						_, err := child.Child(ctx, "too late", 0)
						assert.ErrorIs(t, err, durable.ErrCancelled)
						_, _ = durable.Step(ctx.WithoutCancel(), "clean up", calls.Step("clean up"))
						return durable.Step(ctx, "later", calls.Step("later"))
					})
					_, _ = receivePing(ctx, 0)
					assert.NoError(t, doomed.Cancel(ctx))
					_, err := doomed.Wait(ctx)
					assert.ErrorIs(t, err, durable.ErrCancelled)
					return bystander.Wait(ctx)
				}))
				run := rig.Start(r, flow, "parent", 0)
				rig.Await(r, gate.Entered)
				r.Until("started", durable.Waiting)
				send(r, "parent", 0)
				r.Until("started", durable.Cancelled)
				r.Until("parent", durable.Waiting)
				require.NoError(t, durable.Signal[int]{Name: "other"}.Send(r.Ctx, r.Client(), "parent", 3))
				assert.Equal(t, 3, rig.Result(r, run))
				assert.NotZero(t, calls.Get("clean up")) // A crash may repeat it.
				assert.Zero(t, calls.Get("later"))
				assert.Empty(t, gate.Entered, "the step was begun again after the cancel")
				assert.Nil(t, r.Describe("spared").Cancel)
				assert.Nil(t, r.Describe("the root's").Cancel)
			})
		})
	}
}

func TestAChildWhoseStartIsInFlightIsCancelledWithItsBranch(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		starting, cancelled := rig.NewGate(), rig.NewGate()
		r.Node(handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			doomed := durable.Go(ctx, "work", func(ctx durable.Context) (int, error) { return child.Call(ctx, "child", 0) })
			_ = durable.Do(ctx, "await the start", starting.Pass)
			return 0, doomed.Cancel(ctx)
		})), rig.Prepare(func(n *rig.Node) {
			n.After(func(batches []*store.Batch) error {
				for _, record := range rig.Records(batches) {
					switch record.Name {
					case "child":
						starting.Open()
						_ = cancelled.Pass(r.Ctx)
					case "cancel-branch:/work":
						time.AfterFunc(50*time.Millisecond, cancelled.Open)
					}
				}
				return nil
			})
		}))
		rig.Result(r, rig.Start(r, flow, "", 0))
		assert.Equal(t, durable.Cancelled, r.Describe("child").Status)
	})
}

func TestAForkKeepsTheCancelOfABranchOnlyIfThatCameBeforeItsStep(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		gate := rig.NewGate()
		var calls rig.Tally
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			slow := durable.GoStep(ctx, "slow", func(ctx context.Context) (int, error) { return calls.Add("slow"), gate.Pass(ctx) })
			_, _ = receivePing(ctx, 0)
			if decision, _ := durable.Step(ctx, "decide", calls.Step("decide")); decision == 1 {
				_ = slow.Cancel(ctx)
			}
			_, _ = durable.Step(ctx, "after", give(0))
			return slow.Wait(ctx)
		}))
		run := rig.Start(r, flow, "run", 0)
		rig.Await(r, gate.Entered)
		send(r, "run", 0)
		_ = rig.Failure(r, run, durable.ErrCancelled)
		gate.Open()
		_ = rig.Failure(r, fork(r, "run", "after", "cancelled"), durable.ErrCancelled)
		assert.Equal(t, 2, rig.Result(r, fork(r, "run", "decide", "spared")))
	})
}

func TestAForkDoesNotCancelItsSourcesChildren(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var mended atomic.Bool
		r.Worker(child.Handle(func(ctx durable.Context, _ int) (int, error) {
			if !mended.Load() {
				return 0, errDeclined
			}
			return receivePing(ctx, 0)
		}), flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			branch := durable.Go(ctx, "work", func(ctx durable.Context) (*durable.Future[int], error) {
				return child.Child(ctx, "child", 0, durable.OnParentEnd(durable.CancelChild))
			})
			started, _ := branch.Wait(ctx)
			_, _ = started.Wait(ctx)
			_, _ = durable.Step(ctx, "here", give(0))
			_, _ = receivePing(ctx, 0)
			return 0, errors.Join(started.Cancel(ctx), branch.Cancel(ctx))
		}))
		rig.Start(r, flow, "run", 0)
		r.Eventually("the source is past the step", func() bool { return len(r.Describe("run").Steps) == 3 })
		forked := fork(r, "run", "here", "fork")
		mended.Store(true)
		require.NoError(t, r.Client().Retry(r.Ctx, "child"))
		send(r, "fork", 0)
		rig.Result(r, forked)
		send(r, "child", 0)
		r.Until("child", durable.Completed)
	})
}

func TestARetryUndoesTheCancelOfABranchUnlessThatReplaysItsCleanUp(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"begun after the failure", "its error is returned", "its error is dropped"} {
		t.Run(way, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				var calls rig.Tally
				r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
					var branch *durable.Future[int]
					start := func() {
						branch = durable.Go(ctx, "work", func(ctx durable.Context) (int, error) {
							n, err := receivePing(ctx, 0)
							if err != nil {
								_, _ = durable.Step(ctx.WithoutCancel(), "clean up", calls.Step("clean up"))
								n, err = durable.Step(ctx, "later", calls.Step("later"))
							}
							return n, err
						})
					}
					if way != "begun after the failure" {
						start()
					}
					err := durable.Do(ctx, "flaky", func(context.Context) error {
						if calls.Add("flaky") == 1 {
							return errDeclined
						}
						return nil
					})
					if branch == nil {
						start()
					}
					if err == nil {
						return branch.Wait(ctx)
					}
					_ = branch.Cancel(ctx)
					if _, cancel := branch.Wait(ctx); way == "its error is returned" {
						err = errors.Join(err, cancel)
					}
					return 0, err
				}))
				run := rig.Start(r, flow, "run", 0)
				_ = rig.Failure(r, run, errDeclined)
				require.NoError(t, r.Client().Retry(r.Ctx, "run"))
				switch way {
				case "begun after the failure":
					r.Until("run", durable.Waiting)
					send(r, "run", 4)
					assert.Equal(t, 4, rig.Result(r, run))
				case "its error is returned":
					assert.Equal(t, 1, rig.Result(r, run), "the step that gave way is done")
				default:
					_ = rig.Failure(r, run, durable.ErrCancelled)
				}
				assert.Equal(t, 1, calls.Get("clean up"))
			})
		})
	}
}

func TestAFutureIsCancelledOnlyByItsOwnRun(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var leaked atomic.Pointer[durable.Future[int]]
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			future := durable.GoStep(ctx, "work", give(1))
			if other := leaked.Swap(future); other != nil {
				assert.ErrorIs(t, other.Cancel(ctx), durable.ErrMisuse)
			}
			assert.ErrorIs(t, durable.GoStep(ctx, "", give(1)).Cancel(ctx), durable.ErrInvalid)
			assert.ErrorIs(t, future.Cancel(durable.Context{}), durable.ErrMisuse)
			assert.ErrorIs(t, durable.Do(ctx, "inside", func(context.Context) error { return future.Cancel(ctx) }), durable.ErrMisuse)
			_, _ = future.Wait(ctx)
			assert.NoError(t, future.Cancel(ctx))
			return future.Wait(ctx)
		}))
		for range 2 {
			assert.Equal(t, 1, rig.Result(r, rig.Start(r, flow, "", 0)), "a branch that has finished keeps its result")
		}
	})
}

func TestABranchStaysCancelledThroughADeploy(t *testing.T) {
	t.Parallel()
	for _, edit := range []string{"drops the cancel", "adds a step before the branch's work"} {
		t.Run(edit, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				var e effects
				code := func(edit string) body {
					return func(ctx durable.Context, _ int) (int, error) {
						branch := durable.Go(ctx, "work", func(ctx durable.Context) (int, error) {
							if edit == "adds a step before the branch's work" {
								if _, err := durable.Step(ctx, "new", e.Step("new")); err != nil {
									return 0, err
								}
							}
							_ = durable.Sleep(ctx, month)
							_, _ = receivePing(ctx.WithoutCancel(), 0)
							return durable.Step(ctx, "later", e.Step("later"))
						})
						if edit != "drops the cancel" {
							_ = branch.Cancel(ctx)
						}
						e.do(ctx, "go on")
						return branch.Wait(ctx)
					}
				}
				d := parkUnder(r, code(""))
				if d.wakeUnder(code(edit)); edit == "drops the cancel" {
					_ = rig.Failure(r, d.run, durable.ErrCancelled)
				} else {
					assert.Contains(t, d.mismatch(), `"new"`, "it would skip the clean-up")
				}
				assert.Equal(t, map[string]int{"go on": 1}, e.All())
			})
		})
	}
}
