package faults_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/chaos/effects"
	"github.com/datalayer/datalayer-durable/test/chaos/worker"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

func TestARecoveredRunGoesAheadOfTheBacklog(t *testing.T) {
	t.Parallel()
	for queue, key := range map[string]string{workload.MainQueue: "", workload.LimitedQueue: "key"} {
		t.Run(queue, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			oneSlot := func(c *worker.Config) {
				c.DeadAfter, c.Queues = 3*heartbeat, map[string]durable.Queue{queue: {Slots: 1}}
				if key != "" {
					c.Queues[queue] = durable.Queue{Slots: 1, Limits: workload.Limits}
				}
			}
			begin := func(uid string) {
				s.begin(workload.Plan{UID: uid, Key: key, Ops: []workload.Op{gated(workload.Step, "work")}})
			}
			a := s.worker("a", oneSlot)
			begin("first")
			s.awaitCall("first/work", a)
			a.Kill()
			const backlog = 10
			for n := range backlog {
				begin(fmt.Sprint("later-", n))
			}
			b := s.worker("b", oneSlot)
			s.awaitStatus("first", durable.Queued)
			b.OpenGate()
			s.check()

			resumed, overtakers := s.logged(effects.Recovered, "first")[0].At, 0
			for n := range backlog {
				if s.logged(effects.Began, fmt.Sprintf("later-%d/work", n))[0].At.Before(resumed) {
					overtakers++
				}
			}
			assert.LessOrEqual(t, overtakers, 1, "only the run that had the slot already")
		})
	}
}
