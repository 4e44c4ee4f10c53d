package memory

import (
	"slices"

	"github.com/datalayer/datalayer-durable/engine/store"
)

// Import queues an exported run to be replayed. Its history keeps its times.
func (s *Store) Import(export *store.Export) {
	defer s.lock()()
	queued := export.Queued()
	s.insert(&store.Insert{Run: queued})
	r := s.byUID[queued.UID]
	r.CreatedAt, r.records, r.messages = queued.CreatedAt, slices.Clone(export.Records), slices.Clone(export.Messages)
}
