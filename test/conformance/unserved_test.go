package conformance

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestAWorkerWarnsOfAWorkflowWhoseQueueItDoesNotPoll(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		mail := durable.Workflow[int, int]{Name: "Mail", Queue: "mailings"}
		config := limited(durable.Queue{}, flow.Handle(echo), mail.Handle(echo))
		log := captureLog(&config)
		r.Node(config)
		assert.Contains(t, log.String(), "workflow=Mail queue=mailings")
		assert.NotContains(t, log.String(), "workflow=Flow")
	})
}

func TestAWorkerWarnsOfRunsThatStayUnserved(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		gate := rig.NewGate()
		config := oneSlot(waitsAtGate(newGauge(), gate))
		log := captureLog(&config)
		r.Node(config)
		for range 2 {
			rig.Start(r, tenantJob, "", "")
		}
		rig.Start(r, child, "", 0)
		r.Eventually("it warns", func() bool { return strings.Contains(log.String(), "workflow=Child queue=default runs=1") })
		assert.NotContains(t, log.String(), "workflow=Job", "a run that only waits for a slot is served")
	})
}

func TestATimeoutOfResultSaysThatTheRunIsUnserved(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(receivePing))
		served, unserved := rig.Start(r, flow, "served", 0), rig.Start(r, flow, "", 0, durable.OnQueue("elsewhere"))
		timeOut := func(run *durable.Run[int]) string {
			ctx, cancel := context.WithTimeout(r.Ctx, 200*time.Millisecond)
			defer cancel()
			_, err := run.Result(ctx)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			return err.Error()
		}
		r.Eventually("the timeout says why", func() bool {
			return strings.Contains(timeOut(unserved), `no live worker takes workflow "Flow" from queue "elsewhere"`)
		})
		r.Eventually("a served run's timeout is plain", func() bool { return timeOut(served) == context.DeadlineExceeded.Error() })
	})
}
