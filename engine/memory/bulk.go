package memory

import (
	"context"
	"slices"

	"github.com/datalayer/datalayer-durable/engine/store"
)

// Bulks implements [store.BulkKeeper].
func (s *Store) Bulks(_ context.Context, q store.BulkQuery) (bulks []store.Bulk, _ error) {
	defer s.lock()()
	for _, b := range slices.Backward(s.bulks) {
		if len(bulks) < q.Limit && (q.ID == "" || q.ID == b.ID) && (!q.OnlyOpen || !b.Over) {
			b.Wait = max(b.Wait-now().Sub(b.UpdatedAt), 0)
			bulks = append(bulks, b)
		}
	}
	return bulks, nil
}

// SaveBulk implements [store.BulkKeeper].
func (s *Store) SaveBulk(_ context.Context, b store.Bulk) (bool, error) {
	defer s.lock()()
	if b.Revision == 0 {
		s.bulks = slices.DeleteFunc(s.bulks, func(old store.Bulk) bool { return old.Over && now().Sub(old.UpdatedAt) > store.BulkMemory })
	}
	at := slices.IndexFunc(s.bulks, func(stored store.Bulk) bool { return stored.ID == b.ID })
	if at < 0 {
		at, s.bulks = len(s.bulks), append(s.bulks, store.Bulk{Revision: b.Revision, CreatedAt: now()})
	}
	if s.bulks[at].Revision != b.Revision {
		return false, nil
	}
	b.Revision, b.CreatedAt, b.UpdatedAt = b.Revision+1, s.bulks[at].CreatedAt, now()
	s.bulks[at] = b
	return true, nil
}
