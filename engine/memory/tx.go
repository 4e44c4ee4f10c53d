package memory

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// tx never fails, and so never rolls back.
type tx struct {
	*Store
	begun bool
}

// Begin implements [store.Store].
func (s *Store) Begin() store.Tx { return &tx{Store: s} }

func (t *tx) Exchange(_ context.Context, b *store.Batch, last bool) error {
	if !t.begun {
		t.lock()
		t.begun = true
	}
	if last {
		defer t.unlock()
	}
	each(b.Renames, t.rename)
	each(b.Inserts, t.insert)
	each(b.Appends, t.append)
	each(b.Completions, t.complete)
	each(b.Handovers, t.handOver)
	each(b.Locks, func(lock *store.Lock) {
		if r := t.find(lock.Ref); r != nil {
			lock.Row, lock.Exists = new(r.Row), true
		}
	})
	each(b.QueueLocks, t.readQueue)
	each(b.ScheduleLocks, func(lock *store.ScheduleLock) {
		for name, schedule := range t.schedules {
			if name == lock.Name || lock.Name == "" && !schedule.DueAt.After(now()) {
				lock.Schedules = append(lock.Schedules, schedule)
			}
		}
	})
	b.Now = now()

	each(b.Unshelvings, t.unshelve)
	t.move(b.Moves)
	each(b.Deliveries, t.deliver)
	each(b.Publications, t.publish)
	each(b.Trims, t.trim)
	each(b.NewRounds, t.newRound)
	each(b.Saves, t.save)
	each(b.ChoresDone, func(id store.ID) { delete(t.chores, id) })
	each(b.Chores, func(id store.ID) { t.chores[id] = t.runs[id] })
	each(b.QueueSaves, func(g *store.QueueLock) { t.queues[g.Queue].recent = slices.Clone(g.Recent) })
	each(b.ScheduleSaves, func(s store.Schedule) { t.schedules[s.Name] = s })
	t.lines.exchange(b)

	each(b.Receipts, t.findReceipt)
	each(b.Histories, t.readHistory)
	each(b.SignalPages, t.readSignals)
	each(b.Lookups, func(lookup *store.Lookup) {
		if r := t.find(lookup.Ref); r != nil {
			if lookup.Run, lookup.InputBytesLeftOut = r.snapshot(), 0; lookup.MaxInput > 0 && len(r.Input) > lookup.MaxInput {
				lookup.Run.Input, lookup.InputBytesLeftOut = "", len(r.Input)
			}
		}
	})
	if b.Fleet != nil {
		b.Fleet.Executors, b.Fleet.Limited = t.fleet(), map[string]durabletype.Limits{}
		for name, queue := range t.queues {
			b.Fleet.Limited[name] = queue.limits
		}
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

func (r *run) snapshot() *store.Run {
	snapshot := r.Run
	snapshot.Labels = maps.Clone(r.Labels)
	return &snapshot
}

func (s *Store) insert(in *store.Insert) {
	if s.byUID[in.UID] != nil {
		return
	}
	in.Created, in.CreatedAt = true, now()
	r := &run{Run: *in.Stored(), published: map[publishedName][]store.Publication{}}
	s.runs[r.ID], s.open[r.ID], s.byUID[r.UID] = r, r, r
	if r.Route != "" && !r.NeedsAdmission {
		s.addJob(r)
	}
}

func (s *Store) save(save *store.Save) {
	r := s.runs[save.ID]
	r.Row, r.Input = save.Row, cmp.Or(save.Input, r.Input)
	if !r.Status.Ended() || save.Outcome != (store.Outcome{}) {
		r.Outcome = save.Outcome
	}
	if s.open[r.ID] = r; r.Status.Ended() && !r.Cascade {
		delete(s.open, r.ID)
	}
	if save.NewJob {
		s.addJob(r)
	} else if !save.KeepsJob() {
		r.Job = 0
	}
}

func (r *run) recordAt(seq int) (index int, found bool) {
	return slices.BinarySearchFunc(r.records, seq, func(record store.Record, seq int) int { return cmp.Compare(record.Seq, seq) })
}

func (s *Store) append(a *store.Append) {
	r := s.runs[a.Run]
	if r == nil || r.Epoch != a.Epoch {
		a.Result = store.Fenced
		return
	}
	if a.Result, a.Record.At = store.Written, now(); r.CancelledOrPaused() {
		a.Result = store.WrittenInterrupted
	}
	if index, found := r.recordAt(a.Record.Seq); !found {
		r.records = slices.Insert(r.records, index, *a.Record)
	}
	if a.Answers != (store.ID{}) {
		s.publish(store.ReplyTo(a.Run, a.Answers, a.Record.Value))
	}
}

func (s *Store) unchanged(was *store.Row) bool {
	r := s.runs[was.ID]
	return r != nil && r.Epoch == was.Epoch && r.Inbox == was.Inbox && reflect.DeepEqual(r.Detail, was.Detail)
}

func (s *Store) handOver(h *store.Handover) {
	_, used := s.sent[messageKey{h.Scope, h.Key}]
	if h.Done = !used && s.unchanged(h.Was); h.Done {
		r := s.runs[h.Run]
		r.Inbox, r.Detail, h.At = h.Now.Inbox, h.Now.Detail, now()
		s.deliver(h.Delivery)
	}
}

func (s *Store) complete(c *store.Completion) {
	if c.Done = s.unchanged(c.Was); c.Done {
		ended := *c.Now
		ended.UpdatedAt = now()
		s.save(&ended)
	}
}

func (s *Store) publish(item store.Publication) {
	r, list := s.runs[item.Run], publishedName{item.Kind, item.Name}
	if item.Kind == store.PublishedReply && r.published[list] != nil {
		return
	}
	if item.At = now(); item.Offset == 0 {
		r.published[list] = nil
	}
	r.published[list] = append(r.published[list], item)
}

func (s *Store) trim(trim store.Trim) {
	r, list := s.runs[trim.Run], publishedName{store.PublishedStream, trim.Name}
	if items := r.published[list]; len(items) > trim.Keep {
		r.published[list] = slices.Clone(items[len(items)-trim.Keep-1:])
		r.published[list][0].Value = ""
	}
}

func (s *Store) newRound(round store.NewRound) {
	r, spent := s.runs[round.Run], slices.Sorted(slices.Values(round.Spent))
	r.records = nil
	r.messages = slices.DeleteFunc(r.messages, func(m store.Message) bool {
		_, found := slices.BinarySearch(spent, m.Seq)
		return found
	})
	maps.DeleteFunc(r.published, func(list publishedName, _ []store.Publication) bool { return list.kind == store.PublishedProgress })
}

func (s *Store) readHistory(h *store.History) {
	r := s.runs[h.Run]
	if h.AfterRecord != store.Skip {
		from, _ := r.recordAt(h.AfterRecord + 1)
		size := 0
		for _, record := range r.records[from:] {
			size += record.Outcome.Size()
		}
		if h.MaxRecordBytes > 0 && size > h.MaxRecordBytes {
			h.RecordBytesLeftOut = size
		} else {
			h.Records = slices.Clone(r.records[from:])
		}
	}
	if h.AfterMessage != store.Skip {
		from, _ := r.messageAt(h.AfterMessage + 1)
		h.Messages = slices.Clone(r.messages[from:])
	}
}

// readQueue offers every run that needs admission, which is more than is asked for and does no harm.
func (s *Store) readQueue(g *store.QueueLock) {
	stored := s.queues[g.Queue]
	if g.Locked = stored != nil; !g.Locked {
		return
	}
	g.Limits, g.Recent, g.Running = stored.limits, slices.Clone(stored.recent), map[string]int{}
	for _, r := range s.open {
		switch {
		case r.Queue != g.Queue:
		case r.Status == durabletype.Running:
			g.Running[r.Key]++
		case r.NeedsAdmission && slices.Contains(g.Routes, r.Route):
			g.Candidates = append(g.Candidates, store.Candidate{ID: r.ID, Key: r.Key, Priority: r.Priority, Since: r.QueuedAt, Begun: r.Begun()})
		}
	}
}
