package conformance

import (
	"errors"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestAParentsEndingDoesToEachChildWhatItsPolicySays(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"completes", "fails", "is cancelled", "is terminated"} {
		t.Run(way, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				var cleanUps rig.Tally
				r.Worker(child.Handle(func(ctx durable.Context, settles int) (int, error) {
					if settles == 1 {
						_ = ctx.Settle()
					}
					n, err := receivePing(ctx, 0)
					if err != nil {
						_, _ = durable.Step(ctx.WithoutCancel(), "clean up", cleanUps.Step(ctx.UID()))
					}
					return n, err
				}), flow.Handle(func(ctx durable.Context, round int) (int, error) {
					if round == 0 {
						_, _ = child.Child(ctx, "left", 0)
						_, _ = child.Child(ctx, "detached", 0, durable.OnParentEnd(durable.DetachChild))
						_, _ = child.Child(ctx.WithoutCancel(), "cancelled", 0, durable.OnParentEnd(durable.CancelChild))
						_, _ = child.Child(ctx, "terminated", 1, durable.OnParentEnd(durable.TerminateChild))
						return 0, flow.ContinueAsNew(1)
					}
					_, err := receivePing(ctx, 0)
					if way == "fails" {
						err = errDeclined
					}
					return 0, err
				}))
				rig.Start(r, flow, "parent", 0)
				for _, uid := range []string{"parent", "left", "detached", "cancelled", "terminated"} {
					assert.Nil(t, r.Until(uid, durable.Waiting).Cancel, "continuing as new is no ending")
				}
				open := []string{"detached"}
				switch way {
				case "is cancelled":
					require.NoError(t, r.Client().Cancel(r.Ctx, "parent", ""))
					r.Until("left", durable.Cancelled)
				case "is terminated":
					require.NoError(t, r.Client().Terminate(r.Ctx, "parent", ""))
					r.Until("left", durable.Cancelled)
				default:
					send(r, "parent", 0)
					open = append(open, "left")
				}
				assert.ErrorIs(t, r.Until("cancelled", durable.Cancelled).Error, durable.ErrCancelled)
				assert.ErrorIs(t, r.Until("terminated", durable.Cancelled).Error, durable.ErrTerminated)
				assert.Equal(t, []int{1, 0}, []int{cleanUps.Get("cancelled"), cleanUps.Get("terminated")})
				for _, uid := range open {
					send(r, uid, 1)
					r.Until(uid, durable.Completed)
				}
			})
		})
	}
}

func TestAParentsEndingReachesItsChildrenThoughItsWorkerDies(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		config := handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, err := child.Child(ctx, "child", 0, durable.OnParentEnd(durable.CancelChild))
			return 0, err
		}))
		first := r.Node(config, cutOffOnce(durable.Completed))
		rig.Result(r, rig.Start(r, flow, "parent", 0))
		first.Crash()
		assert.Nil(t, r.Describe("child").Cancel)
		r.Node(config)
		r.Until("child", durable.Cancelled)
	})
}

func TestAParentThatIsRetriedBeforeItsEndingIsPassedOnKeepsItsChildren(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var mended atomic.Bool
		config := handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			_, err := child.Child(ctx, "child", 0, durable.OnParentEnd(durable.CancelChild))
			if !mended.Load() {
				return 0, errors.Join(err, errDeclined)
			}
			return receivePing(ctx, 0)
		}))
		first := r.Node(config, cutOffOnce(durable.Failed))
		_ = rig.Failure(r, rig.Start(r, flow, "parent", 0), errDeclined)
		first.Crash()
		mended.Store(true)
		require.NoError(t, r.Client().Retry(r.Ctx, "parent"))
		second := r.Node(config)
		r.Eventually("the chore is done", func() bool {
			left, err := second.Store.WithChores(r.Ctx, 1)
			return err == nil && len(left) == 0
		})
		assert.Nil(t, r.Describe("child").Cancel)
		send(r, "parent", 0)
		r.Until("child", durable.Cancelled)
	})
}

func TestAParentsEndingReachesOnlyItsOwnChildrenOnceItsUIDIsStartedAgain(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		config := handlers(flow.Handle(func(ctx durable.Context, n int) (int, error) {
			if _, err := child.Child(ctx, strconv.Itoa(n), 0, durable.OnParentEnd(durable.CancelChild)); n == 1 {
				return 0, err
			}
			_, err := child.FindChild(ctx, "1")
			assert.ErrorIs(t, err, durable.ErrUIDTaken)
			return receivePing(ctx, 0)
		}))
		first := r.Node(config, cutOffOnce(durable.Completed))
		rig.Result(r, rig.Start(r, flow, "parent", 1))
		first.Crash()
		rig.Start(r, flow, "parent", 2, durable.StartAgain())
		r.Node(config)
		r.Until("1", durable.Cancelled)
		r.Until("parent", durable.Waiting)
		assert.Nil(t, r.Describe("2").Cancel)
	})
}

// cutOffOnce has a node lose its store as soon as it has given a run a status.
func cutOffOnce(status durable.Status) rig.Option {
	return rig.Prepare(func(n *rig.Node) {
		n.After(func(batches []*store.Batch) error {
			if rig.Saves(batches, status) {
				n.CutOff(true)
			}
			return nil
		})
	})
}
