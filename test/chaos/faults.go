package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/datalayer/datalayer-durable/test/chaos/worker"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
	"github.com/datalayer/datalayer-durable/test/proxy"
)

// strike is what the seed decides of one fault.
type strike struct {
	seat *seat
	// link is a worker's, or the client's.
	link *proxy.Proxy
	// lasts is as often under dead-after as it is well over.
	lasts time.Duration
	coin  bool
}

// fault breaks something, and mends it before it returns. Its error is a failure of the round.
type fault struct {
	name   string
	inject func(*site, context.Context, strike) error
	// A slow fault is not dealt again until it is over. If they piled up, a bad build could outlast its runs' patience.
	slow bool
	// needs keeps a fault from the old workers of an upgrade, if the first version was not made to survive it.
	needs stage
}

// deck is dealt again and again, shuffled, so even a short round has every fault.
var deck = []fault{
	{name: "kill", inject: (*site).kill}, {name: "kill", inject: (*site).kill},
	{name: "freeze", inject: (*site).freeze}, {name: "freeze", inject: (*site).freeze},
	{name: "deploy", inject: (*site).deploy, slow: true},
	changedBuild(workload.Safe, upgraded), changedBuild(workload.Unsafe, upgraded), changedBuild(workload.Panicking, sideBySide),
	{name: "database-kill", inject: (*site).killDatabase},
	{name: "read-only", inject: (*site).makeReadOnly, slow: true, needs: upgraded},
	{name: "no-connections", inject: (*site).exhaustConnections, slow: true, needs: upgraded},
	{name: "cancelled-statements", inject: (*site).cancelStatements, needs: upgraded},
	{name: "role-defaults", inject: (*site).changeRole, needs: upgraded},
	{name: "cut", inject: (*site).cut},
	{name: "black-hole", inject: (*site).blackHole},
	{name: "deaf-listeners", inject: (*site).deafen},
	{name: "lost-replies", inject: (*site).dropReplies},
}

// pickFaults returns the part of the deck that a list of names, with commas between them, asks for.
func pickFaults(names string) (picked []fault, err error) {
	for name := range strings.SplitSeq(names, ",") {
		i := slices.IndexFunc(deck, func(f fault) bool { return f.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no fault is called %q", name)
		}
		picked = append(picked, deck[i])
	}
	return picked, nil
}

// injectFaults goes on until every run has started, and counts the faults by name. They overlap.
func (r *round) injectFaults(ctx context.Context, fail func(error)) map[string]int {
	random := rand.New(rand.NewPCG(r.seed, math.MaxUint64))
	counts := map[string]int{}
	underWay := make([]atomic.Bool, len(r.deck))
	var active sync.WaitGroup
	defer active.Wait()
	for {
		for _, card := range random.Perm(len(r.deck)) {
			if !r.reached(r.deck[card].needs) {
				continue
			}
			gap := r.gap/2 + time.Duration(random.Int64N(int64(r.gap)))
			if r.started.Load()-r.ended.Load() >= maxOpenRuns {
				gap *= overloadPause
			}
			if workload.Idle(ctx, gap) != nil || int(r.started.Load()) == r.runs {
				return counts
			}
			f, target := r.deck[card], random.IntN(len(r.seats))
			hit := strike{seat: r.seats[target], link: r.seats[target].link, coin: random.IntN(2) == 0}
			hit.lasts = time.Duration(random.Int64N(int64(3 * deadAfter)))
			if random.IntN(len(r.seats)+1) == 0 {
				hit.link = r.clientLink
			}
			if f.slow && underWay[card].Swap(true) {
				continue
			}
			r.log.Info("fault", "name", f.name, "worker", hit.seat.process.Load().Process, "client's link", hit.link == r.clientLink, "lasts", hit.lasts)
			counts[f.name]++
			r.injected.Add(1)
			active.Go(func() {
				defer underWay[card].Store(false)
				if err := f.inject(r.site, ctx, hit); err != nil {
					fail(fmt.Errorf("%s: %w", f.name, err))
				}
			})
		}
	}
}

// with gives a fault a seat's process to itself. A process that nobody stopped must still be running.
func (place *seat) with(do func(*worker.Process) error) error {
	place.busy.Lock()
	defer place.busy.Unlock()
	process := place.process.Load()
	select {
	case <-process.Exited():
		return fmt.Errorf("worker %s exited by itself", process.Process)
	default:
		return do(process)
	}
}

func (s *site) kill(ctx context.Context, hit strike) error {
	return hit.seat.with(func(process *worker.Process) error {
		process.Kill()
		_ = workload.Idle(ctx, hit.lasts/4)
		return s.fill(ctx, hit.seat)
	})
}

func (s *site) freeze(ctx context.Context, hit strike) error {
	return hit.seat.with(func(process *worker.Process) error {
		process.Freeze()
		defer process.Thaw()
		return workload.Idle(ctx, hit.lasts)
	})
}

func (s *site) cut(_ context.Context, hit strike) error {
	hit.link.Cut(proxy.All)
	return nil
}

// blackHole ends with the held bytes either delivered late, or lost with their connections.
func (s *site) blackHole(ctx context.Context, hit strike) error {
	defer hit.link.BlackHole(proxy.All)()
	if hit.coin {
		defer hit.link.Cut(proxy.All)
	}
	return workload.Idle(ctx, hit.lasts)
}

func (s *site) deafen(ctx context.Context, hit strike) error {
	defer hit.link.BlackHole(proxy.Listening(""))()
	defer hit.link.Cut(proxy.Listening(""))
	return workload.Idle(ctx, hit.lasts)
}

// dropReplies loses the acknowledgement of one commit of each kind, on every link.
func (s *site) dropReplies(ctx context.Context, _ strike) error {
	links := []*proxy.Proxy{s.clientLink}
	for _, place := range s.seats {
		links = append(links, place.link)
	}
	for _, link := range links {
		for _, sql := range []string{
			"InsertRuns", "name: Append", "InsertMessages", "SaveRuns", "PutPublications", "AppendItems", "HandOver", "BeginRound", "INTO ledger",
			"RenameRun", "LockLines", "PutSchedule", "INTO fact",
		} {
			dropped := link.DropCommitReply(proxy.Executes(sql, ""))
			go func() {
				select {
				case <-dropped:
					s.repliesDropped.Add(1)
				case <-ctx.Done():
				}
			}()
		}
	}
	return nil
}
