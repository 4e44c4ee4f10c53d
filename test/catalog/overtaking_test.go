package catalog_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/engine/store"
	standin "github.com/datalayer/datalayer-durable/test/platform"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// cancelWhileHeld cancels a run once one of its requests is held at the gate, and then lets that request land.
func (s *stage) cancelWhileHeld(uid string, gate *rig.Gate) {
	s.Eventually("the request is on its way", func() bool { return len(gate.Entered) > 0 })
	_, err := s.Cancel(uid)
	require.NoError(s, err)
	// A step that gave its request up would be followed by the clean-up within this time.
	time.Sleep(time.Second)
	gate.Open()
	s.UntilEnded(uid, wire.Cancelled)
}

func TestACancelDoesNotOvertakeTheStartOfAnEvalsSlot(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		gate := rig.NewGate()
		var setAside atomic.Bool
		s.Build = func(p *process) {
			p.beforeWrite = func(batches []*store.Batch) error {
				switch {
				case !slices.ContainsFunc(batches[0].Inserts, func(run *store.Insert) bool { return strings.HasSuffix(run.UID, ":slot-0") }):
					return nil
				case !setAside.Swap(true):
					return store.ErrRejected // It is tried again alone, so that holding it holds up no other write.
				}
				return gate.Pass(s.Context())
			}
		}
		e := newEvalStage(s, standin.Benchmark{Cases: standin.Cases(1)})
		e.start()
		s.cancelWhileHeld(e.run, gate)
		assert.NotNil(s, s.Describe(e.run+":slot-0").Cancel, "the slot's sandbox was released")
	})
}

func TestACancelDoesNotOvertakeABuildsReservation(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e, gate, landed := newEnvStage(s), rig.NewGate(), make(chan struct{})
		s.Platform.IAM.Intercept("POST /usage/reservations", func(r *standin.Request, next standin.Route) standin.Reply {
			defer close(landed)
			_ = gate.Pass(s.Context())
			return next(r)
		})
		_, builds := e.queue()
		s.cancelWhileHeld(e.startBuild(builds[0]), gate)
		<-landed
		assert.Empty(s, s.Platform.IAM.Reservations())
	})
}
