package temporal_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// deadAfter is short enough to wait out, and long enough for a busy machine to send a heartbeat in.
const deadAfter = 6 * time.Second

func TestAStepThatOutlastsItsHeartbeatTimeoutIsNotTakenForLost(t *testing.T) {
	s := newSite(t, step{Name: "long", AtMostOnce: true, Run: func(ctx context.Context, _ *catalog.Call, _ arguments) (catalog.Answer, error) {
		select {
		case <-time.After(deadAfter * 3 / 2):
			return catalog.Result("done")
		case <-ctx.Done():
			return catalog.Fail(ctx.Err())
		}
	}})
	s.worker(temporal.Config{DeadAfter: deadAfter})
	s.start("run")
	s.until("run", wire.Running)
	s.until("run", wire.Completed)
}

func TestARefusalIsNotRetriedAndFailsTheRunInTemporalToo(t *testing.T) {
	var calls atomic.Int32
	s := newSite(t, step{Name: "refuse", Run: func(context.Context, *catalog.Call, arguments) (catalog.Answer, error) {
		calls.Add(1)
		return catalog.Refuse("NO_CREDITS", "none are left")
	}})
	s.worker(temporal.Config{})
	s.start("run")
	assert.Equal(t, &wire.Error{Code: "NO_CREDITS", Message: "none are left", Step: "refuse"}, s.until("run", wire.Failed).Error)
	assert.EqualValues(t, 1, calls.Load())

	described, err := s.Client.DescribeWorkflow(t.Context(), "run", "")
	require.NoError(t, err)
	assert.Equal(t, enumspb.WORKFLOW_EXECUTION_STATUS_FAILED, described.Status)
	assert.Equal(t, name, described.WorkflowType.Name)
	assert.Contains(t, s.Dump(t), "datalayer.step")
}

func TestALostAtMostOnceStepResumesFromWhatItSaved(t *testing.T) {
	t.Parallel()
	t.Run("in the same round", func(t *testing.T) { resumesFromWhatItSaved(t, 0) })
	t.Run("after continuing as new", func(t *testing.T) { resumesFromWhatItSaved(t, 5) })
}

func resumesFromWhatItSaved(t *testing.T, historyLimit int) {
	saved := newLatch()
	s := newSite(t, step{
		Name: "launch", AtMostOnce: true,
		Run: func(ctx context.Context, call *catalog.Call, args arguments) (catalog.Answer, error) {
			if err := call.Save(ctx, "halfway"); err != nil {
				return catalog.Fail(err)
			}
			return saved.run(ctx, call, args)
		},
		Resume: func(_ context.Context, call *catalog.Call, _ arguments) (catalog.Answer, error) {
			state, err := catalog.StateOf[string](call)
			if err != nil {
				return catalog.Fail(err)
			}
			return catalog.Result([]any{state, call.Woke.Lost})
		},
	})
	first := s.worker(temporal.Config{HistoryLimit: historyLimit})
	s.start("run")
	receive(t, saved.begun)
	first.Crash()
	s.worker(temporal.Config{})
	assert.JSONEq(t, `["halfway", true]`, string(s.until("run", wire.Completed).Result))
}

func TestAnAtMostOnceCallThatNeverReachedItsWorkerIsMadeAgain(t *testing.T) {
	var calls atomic.Int32
	s := newSite(t, step{Name: "pay", AtMostOnce: true, Run: func(context.Context, *catalog.Call, arguments) (catalog.Answer, error) {
		return catalog.Result(calls.Add(1))
	}})
	var dropped atomic.Bool
	dropFirst := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if completion, ok := request.(*workflowservice.RespondWorkflowTaskCompletedRequest); ok {
			for _, command := range completion.Commands {
				if scheduled := command.GetScheduleActivityTaskCommandAttributes(); scheduled != nil {
					scheduled.RequestEagerExecution = false
				}
			}
		}
		err := invoke(ctx, method, request, reply, conn, options...)
		if task, ok := reply.(*workflowservice.PollActivityTaskQueueResponse); ok && task.TaskToken != nil && !dropped.Swap(true) {
			task.Reset()
		}
		return err
	}
	s.worker(temporal.Config{DeadAfter: deadAfter, DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(dropFirst)}})
	s.start("run")
	assert.JSONEq(t, "1", string(s.until("run", wire.Completed).Result))
	assert.True(t, dropped.Load())
}

func TestACancelReachesAStepAndCleanUpWaitsForIt(t *testing.T) {
	begun, causes := make(chan struct{}), make(chan error, 1)
	s := newSite(t,
		step{Name: "long", Run: func(ctx context.Context, _ *catalog.Call, _ arguments) (catalog.Answer, error) {
			close(begun)
			<-ctx.Done()
			causes <- context.Cause(ctx)
			return catalog.Fail(ctx.Err())
		}},
		step{Name: "clean", When: catalog.Always, Run: func(context.Context, *catalog.Call, arguments) (catalog.Answer, error) {
			return catalog.Done(len(causes))
		}})
	s.worker(temporal.Config{})
	s.start("run")
	receive(t, begun)
	require.NoError(t, s.cancel("run"))

	run := s.until("run", wire.Cancelled)
	assert.JSONEq(t, "1", string(run.Steps[1].Result))
	assert.Equal(t, durabletype.ErrCancelled, <-causes)
}

func TestAWaitHoldsNoSlot(t *testing.T) {
	s := newSite(t, decide)
	s.worker(temporal.Config{Queues: map[string]int{queue: 1}})
	for _, uid := range []string{"a", "b", "c"} {
		s.start(uid)
		assert.Equal(t, []wire.Condition{{Kind: wire.OnSignal, Name: decision.Name}}, s.until(uid, wire.Waiting).WaitingOn)
	}
}

func TestADrainHandsOverARepeatableStepAndFinishesTheOther(t *testing.T) {
	repeatable, once := newLatch(), newLatch()
	s := newSite(t,
		step{Name: "repeatable", Run: func(ctx context.Context, call *catalog.Call, args arguments) (catalog.Answer, error) {
			if again, _ := catalog.StateOf[bool](call); again || call.UID != "repeatable" {
				return catalog.Done(nil)
			}
			if err := call.Save(ctx, true); err != nil {
				return catalog.Fail(err)
			}
			return repeatable.run(ctx, call, args)
		}},
		step{Name: "once", AtMostOnce: true, Run: func(ctx context.Context, call *catalog.Call, args arguments) (catalog.Answer, error) {
			if call.UID != "once" {
				return catalog.Done(nil)
			}
			return once.run(ctx, call, args)
		}})
	old := s.worker(temporal.Config{StepGrace: time.Millisecond})
	s.start("repeatable")
	s.start("once")
	receive(t, repeatable.begun)
	receive(t, once.begun)

	drained := make(chan struct{})
	go func() {
		old.Drain(t.Context())
		close(drained)
	}()
	s.worker(temporal.Config{})
	s.until("repeatable", wire.Completed)
	select {
	case <-drained:
		require.FailNow(t, "the drain did not wait for the at-most-once step")
	default:
	}
	close(once.released)
	receive(t, drained)
	s.until("once", wire.Completed)
	assert.False(t, s.callerOf(old).operations().Serving)
}

// noise is text that compresses no better than an image does.
func noise(length int) string {
	raw := make([]byte, length*3/4)
	_, _ = rand.Read(raw)
	return base64.StdEncoding.EncodeToString(raw)
}

func TestAMegabyteOfOutputIsCarriedThoughItIsAlsoTheResult(t *testing.T) {
	output := noise(1 << 20)
	s := newSite(t, answering("execute", output), answering("write", output), answering("publish", output))
	s.worker(temporal.Config{})
	s.start("run")
	require.NoError(t, s.awaitEnd("run"))
	assert.True(t, string(s.until("run", wire.Completed).Result) == `"`+output+`"`)
}

func TestWhatTemporalCouldNotStoreIsRefusedWithItsLimit(t *testing.T) {
	s := newSite(t, answering("large", noise(3<<20)), step{Name: "clean", When: catalog.Always, Run: answering("", "cleaned").Run})
	_, err := s.tryStart("refused", arguments{Text: noise(2 << 20)})
	assert.ErrorIs(t, err, wire.ErrTooLarge)
	assert.ErrorContains(t, err, "1048576")
	_, err = s.Describe(t.Context(), "refused")
	assert.ErrorIs(t, err, durable.ErrNotFound)

	s.start("run")
	half := strings.Repeat("x", temporal.MaxUnread/2)
	assert.NoError(t, s.signal("run", note.Name, half, ""))
	assert.ErrorIs(t, s.signal("run", note.Name, half, ""), durable.ErrTooLarge)

	s.worker(temporal.Config{})
	run := s.until("run", wire.Failed)
	assert.Equal(t, catalog.CodeInvalid, run.Error.Code)
	assert.Contains(t, run.Error.Message, "the limit on Temporal is 1310720")
	assert.Equal(t, wire.Completed, run.Steps[1].Status, "it still cleans up")
}
