package catalog_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/workflows/agent"
	"github.com/datalayer/datalayer-durable/catalog/workflows/approval"
	"github.com/datalayer/datalayer-durable/catalog/workflows/contents"
	"github.com/datalayer/datalayer-durable/catalog/workflows/notebook"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
	"github.com/datalayer/datalayer-durable/test/platform/agents"
)

func TestARowThatWeMakeSaysWhatItsTaskIsAbout(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.Platform.UseSolr()
		const traceID = "0af7651916cd43dd8448eb211c80319c"
		cell := s.Start(gateway, notebook.Name, object{
			"code": "1", "runtime_name": "sb-01GONE", "notebook_uid": "nb", "cell_id": "c", "org_uid": "org", "traceparent": "00-" + traceID + "-b7ad6b7169203331-01",
		})
		s.UntilEnded(cell, wire.Failed)
		assert.Subset(s, s.storedTask(cell), object{"notebook_uid": "nb", "cell_id_s": "c", "sandbox_uid": "01GONE", "org_uid": "org", "trace_id_s": traceID})

		s.Platform.Contents.Set("attachments", "att", object{"status": "ready"})
		mirror := s.Start("contents", contents.Name, object{"operation_uid": "op", "attachment_uid": "att", "traceparent": "not-a-trace"})
		s.UntilEnded(mirror, wire.Completed)
		assert.NotEqual(s, "a", s.storedTask(mirror)["trace_id_s"])
		assert.Subset(s, s.storedTask(mirror), object{"operation_uid": "op", "attachment_uid": "att"})

		asked := s.Start(gateway, approval.Name, object{"user_uid": person, "timeout": 0.2})
		decision := decoded[approval.Decision](s, s.UntilEnded(asked, wire.Completed).Result)
		assert.Subset(s, s.storedTask(asked), object{"approval_uid": decision.ApprovalID})

		box := s.Start("ai-agents", sandbox.Name, object{"ttl_seconds": 0.001})
		s.UntilEnded(box, wire.Completed)
		assert.Subset(s, s.storedTask(box), object{"sandbox_uid": s.Platform.Runtimes.All()[0].UID})

		worked := s.Start(scheduler, agent.Name, object{"user_uid": person})
		s.untilTaskSays(worked, "The agent is working")
		assert.Subset(s, s.storedTask(worked), object{"sandbox_uid": s.Platform.Runtimes.Running()[0].UID})
	})
}

func TestTheRowOfAWorkersPermissionRequestHasItsOrganizationAndTrace(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		d := o.delegate(agents.NewExecution(o.newWorker(agents.ACP, asking).Agent))
		assert.Subset(o, o.storedTask(d.untilAsked()), object{"org_uid": o.control.Account, "trace_id_s": string(d.Execution().Trace.ID())})
	})
}
