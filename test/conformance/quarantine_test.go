package conformance

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/recovery"
	"github.com/datalayer/datalayer-durable/test/rig"
)

var errNotYet = errors.New("not yet")

// chores are what a branch can do for ever.
var chores = map[string]func(durable.Context) error{
	"steps":   repeatedly(func(ctx durable.Context) error { return durable.Do(ctx, "chore", pause) }),
	"state":   repeatedly(func(ctx durable.Context) error { return durable.State[int]{Name: "state"}.Set(ctx, 1) }),
	"items":   repeatedly(func(ctx durable.Context) error { return durable.Stream[int]{Name: "items"}.Append(ctx, 1) }),
	"sleeps":  repeatedly(func(ctx durable.Context) error { return durable.Sleep(ctx, time.Millisecond) }),
	"signals": repeatedly(func(ctx durable.Context) error { _, err := receivePing(ctx, 0); return err }),
	"retries": func(ctx durable.Context) error {
		return durable.Do(ctx, "chore", func(context.Context) error { return errNotYet }, durable.Retry(durable.RetryPolicy{Delay: time.Millisecond, Factor: 1}))
	},
	"progress": func(ctx durable.Context) error {
		return durable.Do(ctx, "chore", func(ctx context.Context) (err error) {
			for n := 0; err == nil; n++ {
				err = durable.Progress[int]{}.Save(ctx, n)
			}
			return err
		})
	},
}

func pause(ctx context.Context) error { time.Sleep(5 * time.Millisecond); return ctx.Err() }

func repeatedly(chore func(durable.Context) error) func(durable.Context) error {
	return func(ctx durable.Context) (err error) {
		for err == nil {
			err = chore(ctx)
		}
		return err
	}
}

// onWrite has a node call wrote after each commit of a record or a publication, and paces those.
func onWrite(wrote func()) rig.Option {
	return rig.Prepare(func(n *rig.Node) {
		n.After(func(batches []*store.Batch) error {
			if len(rig.Records(batches))+len(batches[len(batches)-1].Publications) > 0 {
				wrote()
				time.Sleep(5 * time.Millisecond)
			}
			return nil
		})
	})
}

// life is what happens on one worker.
type life struct {
	number int
	// doomed is set once the run has come to what kills the worker. ticks counts its other writes since.
	doomed            atomic.Bool
	ticks, neighbours atomic.Int32
	over              chan struct{}
}

func (l *life) tick() {
	if l.doomed.Load() {
		l.ticks.Add(1)
	}
}

func (l *life) kill(context.Context) error { l.doomed.Store(true); <-l.over; return errNotYet }

// neighbour is a run that is slow enough to die with any worker that the guilty run kills while it is there.
func (l *life) neighbour(ctx durable.Context, n int) (int, error) {
	return n, durable.Do(ctx, "work", func(context.Context) error {
		l.neighbours.Add(1)
		if time.Sleep(100 * time.Millisecond); l.number < sharedDeaths || l.doomed.Load() {
			<-l.over
		}
		return nil
	})
}

// sharedDeaths is how many workers a run loses before it is kept apart from others like it.
const sharedDeaths = 3

// quarantines has a run kill workers, each once it has made some more writes, and checks that only that run is quarantined.
func quarantines(r *rig.Rig, writes int32, guilty func(ctx durable.Context, l *life) error) {
	begin := func(number int) (*life, *rig.Node) {
		l := &life{number: number, over: make(chan struct{})}
		return l, r.Node(handlers(child.Handle(l.neighbour), flow.Handle(func(ctx durable.Context, _ int) (int, error) { return 0, guilty(ctx, l) })), onWrite(l.tick))
	}
	run := rig.Start(r, flow, "guilty", 0)
	neighbours := []*durable.Run[int]{rig.Start(r, child, "", 0), rig.Start(r, child, "", 1)}
	for number := range recovery.MaxCrashes {
		l, worker := begin(number)
		r.Eventually("the run kills its worker", func() bool {
			send(r, "guilty", 0)
			return l.doomed.Load() && l.ticks.Load() >= writes && (number >= sharedDeaths || int(l.neighbours.Load()) == len(neighbours))
		})
		crashes := r.Describe("guilty").Crashes
		worker.Crash()
		close(l.over)
		require.Equal(r.T, number, crashes)
	}
	begin(recovery.MaxCrashes)
	_ = rig.Stall(r, run, durable.ErrQuarantined)
	for n, neighbour := range neighbours {
		assert.Equal(r.T, n, rig.Result(r, neighbour))
	}
}

func inBranch(ctx durable.Context, name string, code func(durable.Context) error) *durable.Future[int] {
	return durable.Go(ctx, name, func(ctx durable.Context) (int, error) { return 0, code(ctx) })
}

func TestABranchThatKillsWorkersIsQuarantinedWhateverAnotherWrites(t *testing.T) {
	t.Parallel()
	for name, chore := range chores {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				quarantines(r, 5, func(ctx durable.Context, l *life) error {
					inBranch(ctx, "killer", func(ctx durable.Context) error { return durable.Do(ctx, "kill", l.kill) })
					return chore(ctx)
				})
			})
		})
	}
}

func TestCodeBetweenStepsThatKillsWorkersIsQuarantinedThoughAnotherBranchRecords(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		quarantines(r, 5, func(ctx durable.Context, l *life) error {
			// A branch that ran out of records before the other had reached its own would be held until all stop.
			reached := make(chan struct{})
			inBranch(ctx, "chores", func(ctx durable.Context) error { <-reached; return chores["steps"](ctx) })
			_, _ = inBranch(ctx, "first", func(ctx durable.Context) error {
				defer time.Sleep(50 * time.Millisecond) // In a replay, the chores are recorded meanwhile.
				defer close(reached)
				return durable.Do(ctx, "first", pause)
			}).Wait(ctx)
			return l.kill(r.Ctx)
		})
	})
}

func TestAStepThatFailsBeforeEachKillIsQuarantined(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		quarantines(r, 0, func(ctx durable.Context, l *life) error {
			return durable.Do(ctx, "kill", func(ctx context.Context) error {
				if durable.StepAttempt(ctx) == l.number+1 {
					return errNotYet
				}
				return l.kill(ctx)
			}, durable.Retry(durable.RetryPolicy{Delay: 100 * time.Millisecond, Factor: 1}))
		})
	})
}

func TestALoopOverAnAtMostOnceStepThatKillsWorkersIsQuarantined(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		quarantines(r, 0, func(ctx durable.Context, l *life) error {
			for durable.Do(ctx, "kill", l.kill, durable.AtMostOnce()) != nil {
				continue
			}
			return nil
		})
	})
}

// outlivesCrashes crashes more workers under a run than would quarantine it, each once the last one is forgotten.
func outlivesCrashes(r *rig.Rig, body func(ctx durable.Context) error, options ...rig.Option) {
	rig.Start(r, flow, "innocent", 0)
	for range recovery.MaxCrashes + 2 {
		var ticked atomic.Bool
		worker := r.Node(handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) { return 0, body(ctx) })),
			append(options, onWrite(func() { ticked.Store(true) }))...)
		r.Eventually("the run has made progress", func() bool { return ticked.Load() && r.Describe("innocent").Crashes == 0 })
		worker.Crash()
	}
}

func TestARunWhoseBranchesAllGoOnOrWaitIsNeverQuarantined(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		outlivesCrashes(r, func(ctx durable.Context) error {
			inBranch(ctx, "waits", chores["signals"])
			inBranch(ctx, "publishes", chores["items"])
			// At every moment, some of these have yet to record anything.
			_, err := durable.Map(ctx, "each", upTo(20_000), 5, func(ctx durable.Context, _ int) (int, error) { return 0, durable.Do(ctx, "item", pause) })
			return err
		})
	})
}

func TestCrashesThatAreFarApartDoNotAddUpUnderAStepThatNeverEnds(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		outlivesCrashes(r, chores["progress"], rig.Probation(200*time.Millisecond))
	})
}

func TestARunThatOnlySignalsOrSetsLabelsIsNeverQuarantined(t *testing.T) {
	t.Parallel()
	for name, chore := range map[string]func(durable.Context) error{
		"signals": func(ctx durable.Context) error { return ping.SendFrom(ctx, "other", 1) },
		"labels":  func(ctx durable.Context) error { return ctx.SetLabels(map[string]string{"stage": "busy"}) },
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				rig.Start(r, child, "other", 0)
				outlivesCrashes(r, repeatedly(chore))
			})
		})
	}
}
