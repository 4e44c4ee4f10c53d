package tasks

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"time"

	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
)

// The statuses of a task that is still open. One that has ended has its run's catalog.Status.
const (
	Working       = "working"
	InputRequired = "input_required"
)

// Store is the mcp-tasks collection. Its fields are the section "tasks" of the Solr mapping.
type Store struct{ records solr.Records }

// NewStore opens the collection.
func NewStore(p *platform.Platform) Store { return Store{p.Solr.Records("tasks")} }

// Task is a row.
type Task struct{ solr.Doc }

// Status is the task's status.
func (t Task) Status() string { return t.String("status") }

// Open reports whether the task has not ended.
func (t Task) Open() bool {
	return t.Status() == "" || t.Status() == Working || t.Status() == InputRequired
}

// Structured is the run's result, out of the task's tool result.
func (t Task) Structured() json.RawMessage {
	var result toolResult
	if json.Unmarshal([]byte(t.String("result")), &result) != nil {
		return nil
	}
	return result.Structured
}

// Get reads a task. Rows written here have the uid as their id; the gateway's may have another.
func (s Store) Get(ctx context.Context, uid string) (task Task, found bool, err error) {
	docs, err := s.records.Get(ctx, uid)
	if err == nil && len(docs) == 0 {
		anyType := s.records
		anyType.Type = ""
		if docs, err = anyType.Find(ctx, solr.Query{Where: solr.Fields{"uid": uid}, Limit: 1}); len(docs) == 1 {
			docs, err = s.records.Get(ctx, docs[0].ID) // a query may see an old version
		}
	}
	if err != nil || len(docs) == 0 {
		return Task{}, false, err
	}
	return Task{docs[0]}, true, nil
}

// Create adds a row, unless there is one with that id.
func (s Store) Create(ctx context.Context, uid string, fields solr.Fields) error {
	if err := s.create(ctx, uid, fields); !errors.Is(err, solr.ErrConflict) {
		return err
	}
	return nil
}

func (s Store) create(ctx context.Context, uid string, fields solr.Fields) error {
	row := solr.Fields{"uid": uid, "created_at": time.Now(), "last_updated_at": time.Now()}
	maps.Copy(row, fields)
	maps.DeleteFunc(row, func(_ string, value any) bool { return value == nil || value == "" })
	_, err := s.records.Put(ctx, uid, row, solr.MustNotExist)
	return err
}

const maxConflicts = 5

// set changes only the given fields. With no row, it makes one from initial, or does nothing if that is nil.
// A change that is not an ending never reopens a task, as a worker that lost its run might try to.
func (s Store) set(ctx context.Context, uid string, fields, initial solr.Fields, ending bool) error {
	fields["last_updated_at"] = time.Now()
	for conflicts := 1; ; conflicts++ {
		task, found, err := s.Get(ctx, uid)
		switch {
		case err != nil:
			return err
		case !found && initial == nil, found && !ending && !task.Open():
			return nil
		case !found:
			maps.Copy(initial, fields)
			err = s.create(ctx, uid, initial)
		case ending:
			_, err = s.records.Update(ctx, task.ID, fields, solr.MustExist)
		default:
			_, err = s.records.Update(ctx, task.ID, fields, task.Version)
		}
		if !errors.Is(err, solr.ErrConflict) || conflicts == maxConflicts {
			return err
		}
	}
}
