package memory

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
)

// tx never fails, and so never rolls back.
type tx struct {
	*Store
	begun bool
}

// Begin implements [engine.Store].
func (s *Store) Begin() engine.Tx { return &tx{Store: s} }

func (t *tx) Exchange(_ context.Context, b *engine.Batch, last bool) error {
	if !t.begun {
		t.lock()
		t.begun = true
	}
	if last {
		defer t.unlock()
	}
	each(b.Inserts, t.insert)
	each(b.Appends, t.append)
	each(b.Locks, func(lock *engine.Lock) {
		if r := t.find(lock.Ref); r != nil {
			lock.Row, lock.Exists = new(r.Row), true
		}
	})
	each(b.Gates, t.readGate)
	each(b.ScheduleLocks, func(lock *engine.ScheduleLock) {
		for name, schedule := range t.schedules {
			if name == lock.Name || lock.Name == "" && !schedule.DueAt.After(now()) {
				lock.Schedules = append(lock.Schedules, schedule)
			}
		}
	})
	b.Now = now()

	each(b.Deliveries, func(d engine.Delivery) {
		r := t.runs[d.Run]
		r.messages, r.tokens[d.Key] = append(r.messages, d.Message), d.Token
	})
	each(b.Posts, t.post)
	each(b.Resets, t.reset)
	each(b.Saves, t.save)
	each(b.GateSaves, func(g *engine.Gate) { t.gates[g.Queue].recent = slices.Clone(g.Recent) })
	each(b.ScheduleSaves, func(s engine.Schedule) { t.schedules[s.Name] = s })

	each(b.Receipts, func(receipt *engine.Receipt) {
		if r := t.byUID[receipt.UID]; r != nil {
			receipt.Token = r.tokens[receipt.Key]
		}
	})
	each(b.Histories, t.readHistory)
	each(b.Lookups, func(lookup *engine.Lookup) {
		if r := t.find(lookup.Ref); r != nil {
			lookup.Run = r.snapshot()
		}
	})
	if b.Fleet != nil {
		b.Fleet.Executors, b.Fleet.Limited = t.fleet(), slices.Collect(maps.Keys(t.gates))
	}
	if len(b.Notices) > 0 {
		for report := range t.listeners {
			(*report)(b.Notices)
		}
	}
	return nil
}

func each[T any](items []T, do func(T)) {
	for _, item := range items {
		do(item)
	}
}

func (r *run) snapshot() *engine.Run {
	snapshot := r.Run
	snapshot.Labels = maps.Clone(r.Labels)
	return &snapshot
}

func (s *Store) insert(in *engine.Insert) {
	if s.byUID[in.UID] != nil {
		return
	}
	in.Created, in.CreatedAt = true, now()
	r := &run{Run: *in.Stored(), tokens: map[string]engine.ID{}, posts: map[postList][]engine.Post{}}
	s.runs[r.ID], s.open[r.ID], s.byUID[r.UID] = r, r, r
	if r.Route != "" && !r.Held {
		s.ring(r)
	}
}

func (s *Store) save(save *engine.Save) {
	r := s.runs[save.ID]
	r.Row, r.Input = save.Row, cmp.Or(save.Input, r.Input)
	if !r.Status.Ended() || save.Outcome != (engine.Outcome{}) {
		r.Outcome = save.Outcome
	}
	if s.open[r.ID] = r; r.Status.Ended() && !r.Cascade {
		delete(s.open, r.ID)
	}
	if save.Ring {
		s.ring(r)
	} else if !save.KeepsJob() {
		r.Job = 0
	}
}

func (r *run) recordAt(seq int) (index int, found bool) {
	return slices.BinarySearchFunc(r.records, seq, func(record engine.Record, seq int) int { return cmp.Compare(record.Seq, seq) })
}

func (s *Store) append(a *engine.Append) {
	r := s.runs[a.Run]
	if r == nil || r.Epoch != a.Epoch {
		a.Verdict = engine.Fenced
		return
	}
	if a.Verdict, a.Record.At = engine.Written, now(); r.Flagged() {
		a.Verdict = engine.WrittenFlagged
	}
	if index, found := r.recordAt(a.Record.Seq); !found {
		r.records = slices.Insert(r.records, index, *a.Record)
	}
}

func (s *Store) post(post engine.Post) {
	r, list := s.runs[post.Run], postList{post.Kind, post.Name}
	if post.At = now(); post.Offset == 0 {
		r.posts[list] = nil
	}
	r.posts[list] = append(r.posts[list], post)
}

func (s *Store) reset(reset engine.Reset) {
	r, keep := s.runs[reset.Run], slices.Sorted(slices.Values(reset.Keep))
	r.records = nil
	r.messages = slices.DeleteFunc(r.messages, func(m engine.Message) bool {
		_, kept := slices.BinarySearch(keep, m.Seq)
		return m.Seq <= reset.Through && !kept
	})
	maps.DeleteFunc(r.posts, func(list postList, _ []engine.Post) bool { return list.kind == engine.PostProgress })
}

func (s *Store) readHistory(h *engine.History) {
	r := s.runs[h.Run]
	if h.AfterRecord != engine.Skip {
		from, _ := r.recordAt(h.AfterRecord + 1)
		h.Records = slices.Clone(r.records[from:])
	}
	if h.AfterMessage != engine.Skip {
		from, _ := slices.BinarySearchFunc(r.messages, h.AfterMessage+1, func(m engine.Message, seq int) int { return cmp.Compare(m.Seq, seq) })
		h.Messages = slices.Clone(r.messages[from:])
	}
}

// readGate offers every held run, which is more than is asked for and does no harm.
func (s *Store) readGate(g *engine.Gate) {
	stored := s.gates[g.Queue]
	if g.Locked = stored != nil; !g.Locked {
		return
	}
	g.Limits, g.Recent, g.Running = stored.limits, slices.Clone(stored.recent), map[string]int{}
	for _, r := range s.open {
		switch {
		case r.Queue != g.Queue:
		case r.Status == durabletype.Running:
			g.Running[r.Key]++
		case r.Held && slices.Contains(g.Routes, r.Route):
			g.Candidates = append(g.Candidates, engine.Candidate{ID: r.ID, Key: r.Key, Priority: r.Priority, Since: r.QueuedAt, Begun: r.Epoch > 0})
		}
	}
}
