// Package store keeps executions in the Solr collection that this service shares with ai-agents.
//
// Two services write there, so every write is conditional on the version that
// was read. An execution's attempts, events, acknowledgements and artifacts are
// numbered lists: entry n has an id with n in it, which only one
// writer can create. They are read by id, which never waits for a Solr commit.
package store

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
)

// ErrNotFound says that the account has no such execution.
var ErrNotFound = errors.New("no such execution")

// Store is the executions of every account.
type Store struct {
	executions, attempts, events, acknowledgements, artifacts, claims solr.Records
	measures                                                          measures
}

// New returns the store. A collection, if given, replaces the one in the client's mapping.
func New(client *solr.Client, collection string) *Store {
	section := func(name string) solr.Records {
		records := client.Records("orchestration_" + name)
		records.Collection = cmp.Or(collection, records.Collection)
		return records
	}
	return &Store{
		executions: section("executions"), attempts: section("attempts"), events: section("events"),
		acknowledgements: section("acknowledgements"), artifacts: section("artifacts"), claims: section("claims"),
		measures: newMeasures(),
	}
}

// Open returns one of the account's executions, or ErrNotFound.
func (s *Store) Open(ctx context.Context, account, id string) (*Record, error) {
	r := &Record{store: s, account: account, id: id}
	if _, err := r.Refresh(ctx); err != nil {
		return nil, err
	}
	return r, nil
}

// Create stores e under an idempotency key. A key or an id that the account has
// used for the same work gives the first execution; for other work, a conflict.
func (s *Store) Create(ctx context.Context, account, key string, e execution.Execution) (*Record, error) {
	e.Status, e.CreatedAt = execution.Created, execution.Now()
	e.RootID, e.UpdatedAt = cmp.Or(e.RootID, e.ID), e.CreatedAt
	conflict := execution.Errorf(execution.Conflict, "The key %q or the execution's id already names other work.", key)

	// The key's claim holds the whole execution, so whoever repeats it can finish an interrupted create.
	r := &Record{store: s, account: account, id: e.ID, current: e}
	first, _, err := createOnce(ctx, r, s.claims, execution.DerivedID("key:", account, key), e)
	if err != nil {
		return nil, err
	}
	if !sameWork(first, e) {
		return nil, conflict
	}
	r.id, r.current = first.ID, first
	stored, created, err := createOnce(ctx, r, s.executions.Visible(), r.ownID(), first)
	if errors.Is(err, ErrNotFound) || err == nil && !sameWork(stored, e) {
		return nil, conflict
	}
	if err != nil {
		return nil, err
	}
	r.current = stored
	s.measures.delegated(ctx, r, created)
	if created {
		err = r.Append(ctx, execution.Event{Type: execution.StateChanged, State: new(execution.Created), Message: execution.Text(e.Objective.Goal)})
	}
	return r, err
}

func sameWork(a, b execution.Execution) bool {
	a.Agent.SessionID, b.Agent.SessionID = "", ""
	return a.Agent == b.Agent && a.ParentID == b.ParentID &&
		a.Objective.Goal == b.Objective.Goal && a.Objective.Instructions == b.Objective.Instructions &&
		slices.Equal(a.Objective.AcceptanceCriteria, b.Objective.AcceptanceCriteria)
}

// Filter selects executions. An empty field selects all.
type Filter struct {
	Root, Parent string
	Status       execution.State
}

// List returns the account's executions, oldest first, each in its latest state.
func (s *Store) List(ctx context.Context, account string, filter Filter) ([]*Record, error) {
	where := solr.Fields{"account": account}
	for field, value := range map[string]string{"root": filter.Root, "parent": filter.Parent} {
		if value != "" {
			where[field] = value
		}
	}
	// A search may be a second behind, so it is trusted only for what never changes.
	found, err := s.executions.Find(ctx, solr.Query{Where: where})
	if err != nil {
		return nil, err
	}
	var records []*Record
	for _, doc := range found {
		listed, err := decode[execution.Execution](doc)
		if err != nil {
			return nil, err
		}
		record, err := s.Open(ctx, account, listed.value.ID)
		if err != nil {
			return nil, err
		}
		if filter.Status == "" || record.current.Status == filter.Status {
			records = append(records, record)
		}
	}
	slices.SortStableFunc(records, func(a, b *Record) int { return a.current.CreatedAt.Compare(b.current.CreatedAt) })
	return records, nil
}
