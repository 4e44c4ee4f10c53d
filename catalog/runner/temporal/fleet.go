package temporal

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"

	"github.com/datalayer/datalayer-durable/api/wire"
)

// identity is what a process calls itself to Temporal, which gives it back with each poller.
type identity struct{ ID, Name, Version string }

func (i identity) String() string {
	return url.Values{"id": {i.ID}, "name": {i.Name}, "version": {i.Version}}.Encode()
}

// parseIdentity takes another program's identity for both its id and its name.
func parseIdentity(text string) identity {
	values, _ := url.ParseQuery(text) // what it could read is enough
	return identity{ID: cmp.Or(values.Get("id"), text), Name: cmp.Or(values.Get("name"), text), Version: values.Get("version")}
}

// silence is how long after its last poll began a worker counts as gone. Temporal refuses polls under two seconds.
func (e *Engine) silence() time.Duration { return max(e.config.DeadAfter, 6*time.Second) }

// shortenPolls makes an idle worker show itself twice within silence, instead of once a minute. It leaves polls
// for steps alone, so that no call is lost to an early deadline.
func (e *Engine) shortenPolls(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if method == workflowservice.WorkflowService_PollWorkflowTaskQueue_FullMethodName {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, e.silence()/2)
		defer cancel()
	}
	return invoke(ctx, method, request, reply, conn, options...)
}

// queueState is a queue's backlog and its live workers.
type queueState struct {
	wire.Queue
	lastSeen map[identity]time.Time
}

func (e *Engine) queueState(ctx context.Context, queue string, withBacklog bool) (queueState, error) {
	state := queueState{Queue: wire.Queue{Name: queue}, lastSeen: map[identity]time.Time{}}
	for _, kind := range []enumspb.TaskQueueType{enumspb.TASK_QUEUE_TYPE_WORKFLOW, enumspb.TASK_QUEUE_TYPE_ACTIVITY} {
		described, err := e.client.WorkflowService().DescribeTaskQueue(ctx, &workflowservice.DescribeTaskQueueRequest{
			Namespace: e.config.Settings.Namespace, TaskQueueType: kind, ReportStats: withBacklog,
			TaskQueue: &taskqueuepb.TaskQueue{Name: queue, Kind: enumspb.TASK_QUEUE_KIND_NORMAL},
		})
		if err != nil {
			return state, err
		}
		state.Backlog += described.GetStats().GetApproximateBacklogCount()
		state.OldestWaitSeconds = max(state.OldestWaitSeconds, described.GetStats().GetApproximateBacklogAge().AsDuration().Seconds())
		for _, poller := range described.Pollers {
			who, seen := parseIdentity(poller.Identity), instant(poller.LastAccessTime.AsTime())
			if time.Since(seen) < e.silence() && seen.After(state.lastSeen[who]) {
				state.lastSeen[who], state.Polled = seen, true
			}
		}
	}
	return state, nil
}

func (s queueState) versions() (versions []string) {
	for who := range s.lastSeen {
		versions = append(versions, who.Version)
	}
	return distinct(versions)
}

// markUnserved marks the open runs whose queue no worker polls. Only that a queue is polled is remembered for a
// while, so a mark is never stale.
func (e *Engine) markUnserved(ctx context.Context, runs []wire.Run) {
	unpolled := map[string]bool{}
	for i, run := range runs {
		if run.Status.Ended() || run.Executor != "" {
			continue
		}
		if _, asked := unpolled[run.Queue]; !asked {
			unpolled[run.Queue] = e.isUnpolled(ctx, run.Queue)
		}
		runs[i].Unserved = unpolled[run.Queue]
	}
}

// polledQueue returns a queue that has a worker, or else the first.
func (e *Engine) polledQueue(ctx context.Context) string {
	return e.queues[max(slices.IndexFunc(e.queues, func(queue string) bool { return !e.isUnpolled(ctx, queue) }), 0)]
}

func (e *Engine) isUnpolled(ctx context.Context, queue string) bool {
	if at, ok := e.polledAt.Load(queue); ok && time.Since(at.(time.Time)) < e.silence()/6 {
		return false
	}
	state, err := e.queueState(ctx, queue, false)
	if state.Polled {
		e.polledAt.Store(queue, time.Now())
	}
	return err == nil && !state.Polled
}
