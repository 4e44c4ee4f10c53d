package temporal_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal"
	"github.com/datalayer/datalayer-durable/durable"
)

func TestOfRacingDecisionsExactlyTheOneThatCountsIsAccepted(t *testing.T) {
	s := newSite(t, decide)
	s.worker(temporal.Config{})
	s.start("run")
	s.until("run", wire.Waiting)

	answers := make([]error, 8)
	var senders sync.WaitGroup
	for i := range answers {
		senders.Go(func() { answers[i] = s.signal("run", decision.Name, i, "") })
	}
	senders.Wait()

	winner := string(s.until("run", wire.Completed).Result)
	for i, err := range answers {
		if fmt.Sprint(i) == winner {
			assert.NoError(t, err)
		} else {
			assert.True(t, errors.Is(err, durable.ErrSignalClosed) || errors.Is(err, durable.ErrEnded), "sender %d got %v", i, err)
		}
	}
}

// slowSender is a process whose one message passes its checks, and then is held until release is called.
func (s *site) slowSender(send func(caller) error) (release func() error) {
	gate, answer := newLatch(), make(chan error, 1)
	hold := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if method == workflowservice.WorkflowService_SignalWorkflowExecution_FullMethodName {
			if _, err := gate.run(ctx, nil, arguments{}); err != nil {
				return err
			}
		}
		return invoke(ctx, method, request, reply, conn, options...)
	}
	node := s.worker(temporal.Config{Queues: map[string]int{}, DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(hold)}})
	go func() { answer <- send(s.callerOf(node)) }()
	receive(s, gate.begun)
	return func() error {
		close(gate.released)
		return receive(s, answer)
	}
}

func TestAMessageThatIsOvertakenOnItsWayIsRefused(t *testing.T) {
	ending := newLatch()
	s := newSite(t, decide, step{Name: "publish", Run: ending.run, When: catalog.Ending})
	s.start("run")
	cancel := s.slowSender(func(c caller) error { return c.cancel("run") })
	second := s.slowSender(func(c caller) error { return c.signal("run", decision.Name, "second", "") })
	late := s.slowSender(func(c caller) error { return c.signal("run", note.Name, "late", "") })
	repeat := s.slowSender(func(c caller) error { return c.signal("run", decision.Name, "first", "key") })

	require.NoError(t, s.signal("run", decision.Name, "first", "key"), "with no worker")
	assert.ErrorIs(t, second(), durable.ErrSignalClosed)
	s.worker(temporal.Config{})
	receive(t, ending.begun)
	assert.ErrorIs(t, cancel(), durable.ErrEnded, "the run has settled")
	close(ending.released)

	run := s.until("run", wire.Completed)
	assert.JSONEq(t, `"first"`, string(run.Result))
	assert.Nil(t, run.Cancel)
	assert.Len(t, run.Signals, 1)
	assert.ErrorIs(t, late(), durable.ErrEnded)
	assert.NoError(t, repeat(), "a repeat of what was accepted")
}

func TestADecisionSentInTimeThatLandsAfterTheTimeoutIsRefused(t *testing.T) {
	after := newLatch()
	s := newSite(t, decide, step{Name: "after", Run: after.run})
	_, err := s.tryStart("run", arguments{Until: catalog.Time{Time: time.Now().Add(8 * time.Second)}})
	require.NoError(t, err)
	release := s.slowSender(func(c caller) error { return c.signal("run", decision.Name, "yes", "") })
	s.worker(temporal.Config{})
	receive(t, after.begun)

	assert.ErrorIs(t, release(), durable.ErrSignalClosed)
	close(after.released)
	assert.JSONEq(t, `"timed out"`, string(s.until("run", wire.Completed).Result))
}

// The run settles in a workflow task that is still unfinished when the cancel is stored.
func TestACancelStoredWhileTheRunSettlesGetsTheTrueAnswer(t *testing.T) {
	first, settling, ending := newLatch(), newLatch(), newLatch()
	s := newSite(t, step{Name: "first", Run: first.run}, step{Name: "publish", Run: ending.run, When: catalog.Ending})
	hold := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if task, ok := request.(*workflowservice.RespondWorkflowTaskCompletedRequest); ok && strings.Contains(task.String(), "2 publish") {
			_, _ = settling.run(ctx, nil, arguments{})
		}
		return invoke(ctx, method, request, reply, conn, options...)
	}
	s.worker(temporal.Config{DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(hold)}})
	s.start("run")
	close(first.released)
	receive(t, settling.begun)

	stored := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if method == workflowservice.WorkflowService_SignalWorkflowExecution_FullMethodName {
			defer close(settling.released)
		}
		return invoke(ctx, method, request, reply, conn, options...)
	}
	sender := s.worker(temporal.Config{Queues: map[string]int{}, DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(stored)}})
	assert.ErrorIs(t, s.callerOf(sender).cancel("run"), durable.ErrEnded)
	close(ending.released)
	s.until("run", wire.Completed)
}

func TestARunThatRetriesItsEndingContinuesAsNewAndStaysSettled(t *testing.T) {
	outage := make(chan struct{})
	s := newSite(t, decide, step{
		Name: "publish", When: catalog.Ending, Retry: catalog.Retry{Delay: time.Millisecond, MaxDelay: 20 * time.Millisecond},
		Run: func(context.Context, *catalog.Call, arguments) (catalog.Answer, error) {
			select {
			case <-outage:
				return catalog.Done(nil)
			default:
				return catalog.Fail(errors.New("away"))
			}
		},
	})
	s.worker(temporal.Config{HistoryLimit: 40})
	s.start("run")
	created := s.describe("run").CreatedAt
	require.NoError(t, s.signal("run", decision.Name, "yes", "key"))
	rounds := map[string]bool{}
	s.eventually("the run has continued several times", func() bool {
		described, err := s.Client.DescribeWorkflow(t.Context(), "run", "")
		require.NoError(t, err)
		assert.Less(t, described.HistoryLength, 80)
		rounds[described.WorkflowExecution.RunID] = true
		return len(rounds) > 3
	})

	assert.ErrorIs(t, s.cancel("run"), durable.ErrEnded)
	assert.ErrorIs(t, s.signal("run", decision.Name, "no", ""), durable.ErrSignalClosed)
	assert.NoError(t, s.signal("run", decision.Name, "yes", "key"))
	close(outage)
	run := s.until("run", wire.Completed)
	assert.JSONEq(t, `"yes"`, string(run.Result))
	assert.Equal(t, created, run.CreatedAt)
	assert.True(t, run.StepsTruncated)
}

func TestACancelFromTemporalsOwnToolsCleansUp(t *testing.T) {
	s := newSite(t, decide, step{Name: "clean", When: catalog.Always, Run: answering("", "cleaned").Run})
	s.worker(temporal.Config{})
	s.start("cancelled")
	s.start("terminated")
	s.until("cancelled", wire.Waiting)

	require.NoError(t, s.Client.CancelWorkflow(t.Context(), "cancelled", ""))
	run := s.until("cancelled", wire.Cancelled)
	assert.Equal(t, "temporal", run.Cancel.RequestedBy)
	require.Len(t, run.Steps, 2)
	assert.Equal(t, []wire.Status{wire.Cancelled, wire.Completed}, []wire.Status{run.Steps[0].Status, run.Steps[1].Status})

	require.NoError(t, s.Client.TerminateWorkflow(t.Context(), "terminated", "", "by hand"))
	run = s.until("terminated", wire.Cancelled)
	assert.ErrorIs(t, run.Error, durable.ErrTerminated)
	assert.Equal(t, &wire.Cancellation{Reason: "by hand", RequestedBy: "temporal", RequestedAt: run.EndedAt, Terminated: true}, run.Cancel)
	assert.ErrorIs(t, s.cancel("terminated"), durable.ErrEnded)
}
