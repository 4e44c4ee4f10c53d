package growth

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

var rare = durable.Signal[int]{Name: "rare"}

// sendAll sends a signal many times at once.
func sendAll(r *rig.Rig, signal durable.Signal[int], uid string, count int, options ...durable.Option) {
	var all sync.WaitGroup
	for range count {
		all.Go(func() { assert.NoError(r.T, signal.Send(r.Ctx, r.Client(), uid, 1, options...)) })
	}
	all.Wait()
}

func TestARoundReadsOnlyTheFrontOfItsBacklog(t *testing.T) {
	small, large := atBothSizes(t, 20, func(r *rig.Rig, backlog int) int {
		run := rig.Start(r, flow, "busy", 0)
		sendAll(r, rare, "busy", 1)
		sendAll(r, ping, "busy", backlog)
		sendAll(r, rare, "busy", 1)
		worker := r.Worker(flow.Handle(func(ctx durable.Context, sum int) (int, error) {
			n, err := ping.Receive(ctx, 0)
			if err != nil {
				return sum, nil
			}
			_, _ = durable.Signal[int]{Name: "stop"}.Receive(ctx, 0)
			return 0, flow.ContinueAsNew(sum + n)
		}))
		assert.Equal(r.T, backlog, rig.Result(r, run))
		return rowsTouched(r, "message", worker, r.Observer())
	})
	assert.Less(t, large, 15*small)
}

func TestARoundDoesNotReadTheSignalsOfEarlierRounds(t *testing.T) {
	small, large := atBothSizes(t, 10, func(r *rig.Rig, spent int) int {
		const rounds = 20
		run := rig.Start(r, flow, "old", 0)
		exec(r, `INSERT INTO @.message (run_id, token, at, seq, spent, key, topic, sent_by, value, error)
			SELECT id, id, now(), n, true, id::text || n, 'signal:ping', '', '', '' FROM @.run, generate_series(1, $1::int) AS n`, spent)
		exec(r, `UPDATE @.run SET inbox = $1::int, detail = json_build_object('inbox_spent', $1::int)`, spent)
		worker := r.Worker(flow.Handle(func(ctx durable.Context, round int) (int, error) {
			if _, err := receivePing(ctx, 0); err != nil || round == rounds-1 {
				return 0, err
			}
			return 0, flow.ContinueAsNew(round + 1)
		}))
		for range rounds {
			sendAll(r, ping, "old", 1)
		}
		rig.Result(r, run)
		return rowsTouched(r, "message", worker, r.Observer())
	})
	assert.Less(t, large, 2*small)
}

// Rounds take any number of signals of either name, while more are sent, and are replayed after each wait.
func TestABacklogIsReceivedOnceAndInOrder(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const each = 80
		signals := []durable.Signal[int]{ping, rare}
		gatherer := durable.Workflow[[2][]int, [2][]int]{Name: "Gatherer"}
		run := rig.Start(r, gatherer, "gatherer", [2][]int{})
		random := rand.New(rand.NewPCG(1, 2))
		var want [2][]int
		send := func(count int) {
			for range count {
				which := random.IntN(2)
				if len(want[which]) == each {
					which = 1 - which
				}
				require.NoError(t, signals[which].Send(r.Ctx, r.Client(), "gatherer", len(want[which])))
				want[which] = append(want[which], len(want[which]))
			}
		}
		send(each + each/2)
		handler := gatherer.Handle(func(ctx durable.Context, got [2][]int) ([2][]int, error) {
			random := rand.New(rand.NewPCG(uint64(len(got[0])), uint64(len(got[1]))))
			for range 1 + random.IntN(12) {
				which := random.IntN(5) / 4
				if len(got[which]) == each {
					which = 1 - which
				}
				if len(got[which]) == each {
					return got, nil
				}
				n, err := signals[which].Receive(ctx, durable.Forever)
				if random.IntN(8) == 0 {
					_, failed := child.Call(ctx, "", 0)
					err = errors.Join(err, failed)
				}
				if got[which] = append(slices.Clip(got[which]), n); err != nil {
					return got, err
				}
			}
			return got, gatherer.ContinueAsNew(got)
		})
		r.Node(durable.Config{Workflows: []durable.Handler{handler, child.Handle(double)}}, rig.NoCache)
		r.Worker(handler, child.Handle(double))
		send(each / 2)
		assert.Equal(t, want, rig.Result(r, run))
	})
}
