package temporaltest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	activitypb "go.temporal.io/api/activity/v1"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/datalayer/datalayer-durable/catalog/runner/temporal"
)

// Node is an engine in the test's process, which can be crashed.
type Node struct {
	*temporal.Engine
	t         testing.TB
	namespace *Namespace
	crashed   atomic.Bool
	// touched holds the uid of each run that the node has been given a step of.
	touched sync.Map
}

// Node starts an engine, which lasts until t ends. Its settings default to the namespace's.
func (n *Namespace) Node(t testing.TB, config temporal.Config) *Node {
	t.Helper()
	node := &Node{t: t, namespace: n}
	if config.Settings == (temporal.Settings{}) {
		config.Settings = n.Settings
	}
	config.DialOptions = append(config.DialOptions, grpc.WithChainUnaryInterceptor(node.intercept))
	var err error
	node.Engine, err = temporal.New(config)
	require.NoError(t, err)
	t.Cleanup(node.Kill)
	return node
}

func (n *Node) intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if n.crashed.Load() && (strings.Contains(method, "RespondActivityTask") || strings.Contains(method, "RecordActivityTask")) {
		return status.Error(codes.FailedPrecondition, "this node has crashed")
	}
	err := invoke(ctx, method, request, reply, conn, options...)
	if task, ok := reply.(*workflowservice.PollActivityTaskQueueResponse); ok && task.GetWorkflowExecution() != nil {
		n.touched.Store(task.WorkflowExecution.WorkflowId, true)
	}
	return err
}

// Kill ends the contexts of the node's steps, and lets nothing more of them reach Temporal.
func (n *Node) Kill() {
	if n.crashed.Swap(true) {
		return
	}
	now, cancel := context.WithCancel(context.Background())
	cancel()
	n.Drain(now)
	soon, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	n.Stop(soon)
}

// Crash kills the node, and has Temporal notice at once by shortening the heartbeat timeout of the steps that were
// running. So tests can use a timeout that no busy machine reaches. No other node may be polling meanwhile.
func (n *Node) Crash() {
	n.t.Helper()
	n.Kill()
	for uid := range n.touched.Range {
		for _, lost := range n.running(uid.(string)) {
			n.setHeartbeatTimeout(uid.(string), lost.ActivityId, time.Millisecond)
			require.Eventually(n.t, func() bool {
				return !slices.ContainsFunc(n.running(uid.(string)), func(step *workflowpb.PendingActivityInfo) bool {
					return step.ActivityId == lost.ActivityId && step.Attempt == lost.Attempt
				})
			}, patience, 10*time.Millisecond)
			if lost.MaximumAttempts != 1 {
				n.setHeartbeatTimeout(uid.(string), lost.ActivityId, lost.ActivityOptions.HeartbeatTimeout.AsDuration())
			}
		}
	}
}

func (n *Node) running(uid string) []*workflowpb.PendingActivityInfo {
	described, err := n.namespace.Client.DescribeWorkflow(n.t.Context(), uid, "")
	require.NoError(n.t, err)
	return slices.DeleteFunc(described.RawResponse.PendingActivities, func(step *workflowpb.PendingActivityInfo) bool {
		return step.State == enumspb.PENDING_ACTIVITY_STATE_SCHEDULED
	})
}

func (n *Node) setHeartbeatTimeout(uid, activityID string, timeout time.Duration) {
	_, err := n.namespace.Client.WorkflowService().UpdateActivityOptions(n.t.Context(), &workflowservice.UpdateActivityOptionsRequest{
		Namespace: n.namespace.Settings.Namespace, Execution: &commonpb.WorkflowExecution{WorkflowId: uid},
		Activity:        &workflowservice.UpdateActivityOptionsRequest_Id{Id: activityID},
		ActivityOptions: &activitypb.ActivityOptions{HeartbeatTimeout: durationpb.New(timeout)},
		UpdateMask:      &fieldmaskpb.FieldMask{Paths: []string{"heartbeat_timeout"}},
	})
	if serviceerror.ToStatus(err).Code() != codes.NotFound { // a cancelled step is not tried again
		require.NoError(n.t, err)
	}
}
