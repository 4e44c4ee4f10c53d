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

// The statuses of a task that is still open. One that has ended has its run's durabletype.Status.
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

// Get reads a task.
func (s Store) Get(ctx context.Context, uid string) (task Task, found bool, err error) {
	rows, err := s.rows(ctx, uid)
	if err != nil || len(rows) == 0 {
		return Task{}, false, err
	}
	return rows[0], true, nil
}

// rows is the row made here, whose id is the uid, and the gateway's, whose id may be anything. There are two only if
// the gateway wrote its own after the run had begun.
func (s Store) rows(ctx context.Context, uid string) (rows []Task, err error) {
	anyType := s.records
	anyType.Type = ""
	listed, err := anyType.Find(ctx, solr.Query{Where: solr.Fields{"uid": uid}, Limit: 2})
	if err != nil {
		return nil, err
	}
	ids := []string{uid}
	for _, doc := range listed {
		if doc.ID != uid {
			ids = append(ids, doc.ID)
		}
	}
	for _, id := range ids {
		latest, err := s.records.Get(ctx, id) // a query may see an old version
		if err != nil {
			return nil, err
		}
		for _, doc := range latest {
			rows = append(rows, Task{doc})
		}
	}
	return rows, nil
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

// change is a projection to write.
type change struct {
	// fields gives what to set in a row that was just read, which is empty if there is none. Nil leaves it as it is.
	fields func(row Task) (solr.Fields, error)
	// initial is the rest of a row, should there be none. If it is nil, none is made.
	initial solr.Fields
	// subject fills the gaps of a row whose id is the uid, as ours is.
	subject solr.Fields
	// ending replaces any status. Another change never reopens a task, as a worker that lost its run might try to.
	ending bool
}

// fixed is the fields of a change that doesn't depend on the row.
func fixed(fields solr.Fields) func(Task) (solr.Fields, error) {
	return func(Task) (solr.Fields, error) { return fields, nil }
}

func (s Store) apply(ctx context.Context, uid string, c change) (err error) {
	for range maxConflicts {
		if err = s.tryApply(ctx, uid, c); !errors.Is(err, solr.ErrConflict) {
			break
		}
	}
	return err
}

func (s Store) tryApply(ctx context.Context, uid string, c change) error {
	rows, err := s.rows(ctx, uid)
	if err == nil && len(rows) == 0 && c.initial != nil {
		// The gateway's row may be too new for a query to see.
		if err = s.records.Refresh(ctx); err == nil {
			rows, err = s.rows(ctx, uid)
		}
		if err == nil && len(rows) == 0 {
			return s.applyToNew(ctx, uid, c)
		}
	}
	for _, row := range rows {
		if err == nil && (c.ending || row.Open()) {
			err = s.applyToRow(ctx, row, c)
		}
	}
	return err
}

func (s Store) applyToNew(ctx context.Context, uid string, c change) error {
	fields, err := c.fields(Task{})
	if err != nil || fields == nil {
		return err
	}
	maps.Copy(c.initial, c.subject)
	maps.Copy(c.initial, fields)
	return s.create(ctx, uid, c.initial)
}

func (s Store) applyToRow(ctx context.Context, row Task, c change) error {
	fields, err := c.fields(row)
	if err != nil || fields == nil {
		return err
	}
	fields = maps.Clone(fields)
	fields["last_updated_at"] = time.Now()
	for name, value := range c.subject {
		if row.ID == row.String("uid") && row.String(name) == "" {
			fields[name] = value
		}
	}
	version := row.Version
	if c.ending {
		version = solr.MustExist
	}
	_, err = s.records.Update(ctx, row.ID, fields, version)
	return err
}
