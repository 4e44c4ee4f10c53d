package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Gate locks a limited queue, and reads what admitting its held runs needs.
type Gate struct {
	Queue string
	// Candidates are held runs on one of Routes, best first. There are at most Room of them, or, if
	// the queue has a PerKey limit, up to Room for each of up to Keys keys that sort from FromKey on.
	// Runs that have begun are selected in the same way, apart from those that have not.
	Routes     []string
	Room, Keys int
	FromKey    string

	Locked     bool
	Limits     durabletype.Limits
	Recent     []Admission
	Running    map[string]int // By key.
	Candidates []Candidate

	// hasRoom is set if only the per-key limit could keep a run out.
	hasRoom bool
}

// Admission counts runs that began no later than At.
type Admission struct {
	At   time.Time `json:"at"`
	Runs int       `json:"runs"`
}

// Candidate is a held run.
type Candidate struct {
	ID       ID
	Key      string
	Priority durabletype.Priority
	Since    time.Time
	Begun    bool
}

const (
	maxAdmitted  = 256
	keysPerAdmit = 256
	// rateBuckets bounds the entries in Gate.Recent.
	rateBuckets = 50
)

func gateTopic(queue string) Topic { return Topic{topicGate, derivedID(ID{}, queue)} }

// admitter claims the runs of a limited queue. They have no jobs: counting and claiming under the
// queue's lock, in one transaction, is what makes the limits exact.
type admitter struct {
	worker *Worker
	queue  string
	// fromKey rotates through the keys, so that each gets its turn however many there are.
	fromKey string
	// locked holds the runs that the last pass could not lock. The next passes over them.
	locked []ID
}

func (a *admitter) admit(ctx context.Context) (again time.Duration, err error) {
	w := a.worker
	if !w.engine.fleet.Load().limits(a.queue) {
		return atNextPoll, nil
	}
	var free []*slot
	// A run that parks announces the gate a moment before its slot is free.
	for patience := jobPatience; len(free) < maxAdmitted; patience = 0 {
		s := w.slots[a.queue].acquire(ctx, patience)
		if s == nil {
			break
		}
		defer s.drop()
		free = append(free, s)
	}
	if len(free) == 0 {
		return atNextPoll, nil // Giving up a slot announces the gate.
	}
	executor := w.Executor()
	var gate Gate
	var busy []ID
	err = w.engine.writes.do(ctx, 0, func(t *txn) (stage, error) {
		gate = Gate{Queue: a.queue, Routes: Routes(executor), Room: len(free) + len(a.locked), Keys: keysPerAdmit, FromKey: a.fromKey}
		t.batch.Gates = append(t.batch.Gates, &gate)
		t.readFleet()
		return func(t *txn) (stage, error) {
			if !gate.Locked {
				return nil, errBusy
			}
			var chosen []ID
			gate.Candidates = slices.DeleteFunc(gate.Candidates, func(c Candidate) bool { return slices.Contains(a.locked, c.ID) })
			gate.Room = len(free)
			chosen, again = gate.choose(t.now)
			return gate.claimChosen(chosen, free, &busy)(t)
		}, nil
	})
	if err == nil && gate.hasRoom && a.rotate(&gate) {
		again = min(again, busyPause)
	}
	switch {
	case len(busy) > 0 && len(a.locked) < maxAdmitted:
		a.locked, again = append(a.locked, busy...), 0
	case len(a.locked) > 0:
		a.locked, again = nil, busyPause
	}
	return again, err
}

// rotate moves on to the next keys, and reports whether there are keys that it has not just seen.
func (a *admitter) rotate(gate *Gate) bool {
	wrapped := a.fromKey != ""
	a.fromKey = ""
	// Begun and new runs each get their own window of keys.
	for _, begun := range []bool{false, true} {
		keys, last := map[string]bool{}, ""
		for _, c := range gate.Candidates {
			if c.Begun == begun {
				keys[c.Key], last = true, max(last, c.Key)
			}
		}
		if len(keys) >= keysPerAdmit && (a.fromKey == "" || last < a.fromKey) {
			a.fromKey = last
		}
	}
	return gate.Limits.PerKey > 0 && (wrapped || a.fromKey != "")
}

// choose picks the candidates that the limits allow, and says when it is worth looking again.
func (g *Gate) choose(now time.Time) (chosen []ID, again time.Duration) {
	limits, room, starts := g.Limits, g.Room, g.Room
	if limits.Concurrency > 0 {
		running := 0
		for _, count := range g.Running {
			running += count
		}
		room = min(room, limits.Concurrency-running)
	}
	if limits.Rate > 0 {
		g.Recent = slices.DeleteFunc(g.Recent, func(a Admission) bool { return !a.At.Add(limits.Period).After(now) })
		starts = limits.Rate
		for _, admission := range g.Recent {
			starts -= admission.Runs
		}
	}
	slices.SortFunc(g.Candidates, func(a, b Candidate) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.Since.Compare(b.Since), slices.Compare(a.ID[:], b.ID[:]))
	})
	again, g.hasRoom = atNextPoll, room > 0 && starts > 0
	for _, c := range g.Candidates {
		switch {
		case len(chosen) >= room:
		case limits.PerKey > 0 && c.Key != "" && g.Running[c.Key] >= limits.PerKey:
		case !c.Begun && starts <= 0:
			if len(g.Recent) > 0 {
				again = g.Recent[0].At.Add(limits.Period).Sub(now)
			}
		default:
			if g.Running[c.Key]++; !c.Begun {
				starts--
			}
			chosen = append(chosen, c.ID)
		}
	}
	if len(chosen) > 0 {
		again = 0
	}
	return chosen, again
}

func (g *Gate) claimChosen(chosen []ID, free []*slot, busy *[]ID) stage {
	started := 0
	return withEach(chosen, busy, change{apply: func(t *txn, r *row) {
		if !r.Held || r.was != durabletype.Queued {
			return
		}
		begun := r.Epoch > 0
		if t.claimQueued(r, free[0]) == nil {
			return
		}
		if free = free[1:]; !begun && g.Limits.Rate > 0 {
			if started++; started == 1 {
				t.batch.GateSaves = append(t.batch.GateSaves, g)
			}
			g.noteStart(t.now)
		}
	}})
}

// noteStart adds a start to the latest bucket. Dating the whole bucket by it errs on the slow side.
func (g *Gate) noteStart(now time.Time) {
	width := g.Limits.Period / rateBuckets
	if n := len(g.Recent); n > 0 && g.Recent[n-1].At.Truncate(width).Equal(now.Truncate(width)) {
		g.Recent[n-1] = Admission{now, g.Recent[n-1].Runs + 1}
	} else {
		g.Recent = append(g.Recent, Admission{now, 1})
	}
}
