package memory

import (
	"context"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// historyOf is empty for a run that is gone. The caller holds the lock.
func (s *Store) historyOf(run store.ID) ([]store.Record, []store.Message) {
	if r := s.holder(run); r != nil {
		return r.records, r.messages
	}
	return nil, nil
}

// StepNames implements [store.Outliner].
func (s *Store) StepNames(_ context.Context, run store.ID, limit int) (names []string, _ error) {
	defer s.lock()()
	records, _ := s.historyOf(run)
	seen := map[string]bool{}
	for _, record := range records {
		if record.Kind == durabletype.KindStep && !seen[record.Name] && len(names) < limit {
			seen[record.Name], names = true, append(names, record.Name)
		}
	}
	return names, nil
}

// FailedRecords implements [store.Outliner].
func (s *Store) FailedRecords(_ context.Context, run store.ID, first []int, limit int) (failed []store.Record, _ error) {
	defer s.lock()()
	records, _ := s.historyOf(run)
	var others []store.Record
	for _, record := range slices.Backward(records) {
		if record.Value = ""; record.Phase != store.PhaseDone || record.Failure == "" {
			continue
		}
		if _, isFirst := slices.BinarySearch(first, record.Seq); isFirst {
			failed = append(failed, record)
		} else {
			others = append(others, record)
		}
	}
	failed = append(failed, others...)
	return failed[:min(limit, len(failed))], nil
}

// RecordValue implements [store.Outliner].
func (s *Store) RecordValue(_ context.Context, run store.ID, seq int) (store.Payload, error) {
	defer s.lock()()
	records, _ := s.historyOf(run)
	if at := slices.IndexFunc(records, func(record store.Record) bool { return record.Seq == seq }); at >= 0 {
		return records[at].Value, nil
	}
	return "", nil
}

// MessageValue implements [store.Outliner].
func (s *Store) MessageValue(_ context.Context, run store.ID, seq int) (store.Payload, error) {
	defer s.lock()()
	_, messages := s.historyOf(run)
	if at := slices.IndexFunc(messages, func(message store.Message) bool { return message.Seq == seq }); at >= 0 {
		return messages[at].Value, nil
	}
	return "", nil
}
