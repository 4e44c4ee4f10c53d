package messages

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Shelved is what a claim has read of its run's shelf, and has yet to move into the run's inbox. The move needs the run's lock,
// which a transactional step may hold, so it is left until the execution's other branches can go on meanwhile.
type Shelved struct {
	mu    sync.Mutex
	pages []*store.Unshelving
}

// Read fills in a page of a run's backlog, from its inbox and its shelf. It takes no lock.
func (s *Shelved) Read(ctx context.Context, runner *transition.Runner, run *store.Row, page *store.SignalPage) error {
	shelf, inbox := *page, *page
	inbox.Run = run.ID
	if err := runner.ReadThrough(ctx, nil, func(b *store.Batch) {
		if run.HasShelf() { // First, since messages only move from there to the inbox.
			shelf.Run, b.SignalPages = run.Shelf(), append(b.SignalPages, &shelf)
		}
		b.SignalPages = append(b.SignalPages, &inbox)
	}); err != nil {
		return err
	}
	all := append(inbox.Messages, shelf.Messages...)
	slices.SortFunc(all, func(a, b store.Message) int { return cmp.Compare(a.Seq, b.Seq) })
	all = slices.CompactFunc(all, func(a, b store.Message) bool { return a.Seq == b.Seq })
	if page.Messages = all[:min(len(all), page.Limit)]; len(shelf.Messages) > 0 {
		shelf.Last, shelf.Messages = page.Messages[len(page.Messages)-1].Seq, nil
		s.mu.Lock()
		defer s.mu.Unlock()
		s.pages = append(s.pages, &store.Unshelving{SignalPage: shelf, To: run.ID})
	}
	return nil
}

// Take moves what has been read, through a write that has the run's lock. It must come before a record that names any of it.
func (s *Shelved) Take(write func(size int, next transition.RunStage) error) error {
	s.mu.Lock()
	pages := slices.Clone(s.pages) // They stay listed, so that another branch's record can't get ahead of the move.
	s.mu.Unlock()
	if len(pages) == 0 {
		return nil
	}
	if err := write(0, func(t *transition.Txn, _ *transition.Run) (transition.Stage, error) {
		for _, page := range pages {
			t.Batch.Unshelvings = append(t.Batch.Unshelvings, *page)
		}
		return nil, nil
	}); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pages = slices.DeleteFunc(s.pages, func(page *store.Unshelving) bool { return slices.Contains(pages, page) })
	return nil
}
