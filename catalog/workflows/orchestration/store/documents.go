package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
)

// How many entries of a list one request asks for. Solr's real-time get is exact
// only for the first id of a request: when a commit lands while it is served, a
// later one can come back outdated, or not at all. So a list ends only where a
// request's first id is missing, and entries that change are read singly.
const (
	page   = 32
	singly = 1
)

// stored is a record as it was read.
type stored[T any] struct {
	id      string
	value   T
	payload []byte
	version solr.Version
}

func decode[T any](doc solr.Doc) (stored[T], error) {
	s := stored[T]{id: doc.ID, payload: []byte(doc.String("payload")), version: doc.Version}
	if err := json.Unmarshal(s.payload, &s.value); err != nil {
		return s, catalog.Refusal(catalog.CodeInvalid, "the Solr record %q is not in the expected layout: %v", doc.ID, err)
	}
	return s, nil
}

// persist calls Solr once, or after WaitOutOutages until Solr answers.
func (r *Record) persist(ctx context.Context, call func() error) error {
	for failures := 1; ; failures++ {
		err := call()
		if err == nil || !r.waitsOutOutages.Load() || errors.Is(err, solr.ErrConflict) || catalog.IsFinal(err) {
			return err
		}
		if rest.Sleep(ctx, catalog.Retry{Delay: 100 * time.Millisecond, MaxDelay: 5 * time.Second}.Backoff(failures)) != nil {
			return err
		}
	}
}

// fetch returns the account's documents among ids, by id.
func (r *Record) fetch(ctx context.Context, records solr.Records, ids ...string) (map[string]solr.Doc, error) {
	found := map[string]solr.Doc{}
	return found, r.persist(ctx, func() error {
		docs, err := records.Get(ctx, ids...)
		for _, doc := range docs {
			if doc.String("account") == r.account {
				found[doc.ID] = doc
			}
		}
		return err
	})
}

// read returns one record, or ErrNotFound with the zero T ready to be created.
func read[T any](ctx context.Context, r *Record, records solr.Records, id string) (stored[T], error) {
	docs, err := r.fetch(ctx, records, id)
	if doc, ok := docs[id]; ok {
		return decode[T](doc)
	}
	if err == nil {
		err = ErrNotFound
	}
	return stored[T]{id: id, version: solr.MustNotExist}, err
}

// write stores next in place of old, or returns solr.ErrConflict.
func write[T any](ctx context.Context, r *Record, records solr.Records, old stored[T], next T, sequence int) error {
	payload, err := old.rewrite(next)
	if err != nil || bytes.Equal(payload, old.payload) {
		return err
	}
	fields := solr.Fields{"account": r.account, "execution": r.id, "root": r.Execution().RootID, "payload": string(payload)}
	if e, ok := any(next).(execution.Execution); ok && records.Fields["status"] != "" {
		fields["status"] = e.Status
		if e.ParentID != "" {
			fields["parent"] = e.ParentID
		}
	}
	if sequence > 0 {
		fields["sequence"] = sequence
	}
	save := records.Update // leaves the fields that other writers added
	if old.version == solr.MustNotExist {
		save = records.Put
	}
	unsure := false
	err = r.persist(ctx, func() error {
		_, err := save(ctx, old.id, fields, old.version)
		unsure = unsure || err != nil && !errors.Is(err, solr.ErrConflict)
		return err
	})
	if unsure && err != nil {
		// Solr may have applied a write whose answer was lost.
		if now, readErr := read[T](ctx, r, records, old.id); readErr == nil && bytes.Equal(now.payload, payload) {
			return nil
		}
	}
	return err
}

// rewrite encodes next, keeping every part of the stored JSON that did not
// change. So a field that only a newer ai-agents knows survives our writes.
func (s stored[T]) rewrite(next T) ([]byte, error) {
	after, err := json.Marshal(next)
	if err != nil || s.payload == nil {
		return after, err
	}
	var old T
	if err := json.Unmarshal(s.payload, &old); err != nil {
		return nil, err
	}
	before, err := json.Marshal(old)
	if err != nil {
		return nil, err
	}
	return overlay(s.payload, before, after)
}

func overlay(original, before, after json.RawMessage) (json.RawMessage, error) {
	if bytes.Equal(before, after) && original != nil {
		return original, nil
	}
	var objects [3]map[string]json.RawMessage
	for i, raw := range []json.RawMessage{original, before, after} {
		if json.Unmarshal(raw, &objects[i]) != nil || objects[i] == nil {
			return after, nil
		}
	}
	merged, was, is := objects[0], objects[1], objects[2]
	for key := range was {
		if _, kept := is[key]; !kept {
			delete(merged, key)
		}
	}
	for key := range is {
		var err error
		if merged[key], err = overlay(merged[key], was[key], is[key]); err != nil {
			return nil, err
		}
	}
	return json.Marshal(merged)
}

// update changes a record, starting again whenever another writer got there first. change may run more than once.
func update[T any](ctx context.Context, r *Record, records solr.Records, id string, orCreate bool, change func(*T)) (T, error) {
	for {
		old, err := read[T](ctx, r, records, id)
		if err != nil && (!orCreate || !errors.Is(err, ErrNotFound)) {
			return old.value, err
		}
		change(&old.value)
		if err := write(ctx, r, records, old, old.value, 0); !errors.Is(err, solr.ErrConflict) {
			return old.value, err
		}
	}
}

// createOnce stores value unless the id is taken, and returns what the id holds.
func createOnce[T any](ctx context.Context, r *Record, records solr.Records, id string, value T) (held T, created bool, err error) {
	err = write(ctx, r, records, stored[T]{id: id, version: solr.MustNotExist}, value, 0)
	if !errors.Is(err, solr.ErrConflict) {
		return value, err == nil, err
	}
	first, err := read[T](ctx, r, records, id)
	return first.value, false, err
}

// ownID is the id of the execution's own document.
func (r *Record) ownID() string { return r.entryID(r.store.executions, 0) }

func (r *Record) entryID(records solr.Records, n int) string {
	return records.IDOf(solr.ExecutionID(r.account, r.id, n))
}

// probe returns the entries at from+stride, from+2*stride and so on, up to size of them or the list's end.
func (r *Record) probe(ctx context.Context, records solr.Records, from, stride, size int) ([]solr.Doc, error) {
	ids := make([]string, size)
	for i := range ids {
		ids[i] = r.entryID(records, from+(i+1)*stride)
	}
	found, err := r.fetch(ctx, records, ids...)
	var docs []solr.Doc
	for _, id := range ids {
		doc, ok := found[id]
		if !ok {
			break
		}
		docs = append(docs, doc)
	}
	return docs, err
}

// length finds the end of a list that has at least known entries, without reading all of a long one.
func (r *Record) length(ctx context.Context, records solr.Records, known int) (int, error) {
	for stride, size, narrowing := 1, page, false; ; {
		docs, err := r.probe(ctx, records, known, stride, size)
		known += len(docs) * stride
		switch {
		case err != nil, stride == 1 && len(docs) == 0:
			return known, err
		case len(docs) < size && stride == 1:
			size, narrowing = singly, true
		case len(docs) < size:
			stride, narrowing = stride/page, true
		case narrowing:
			size = page
		default:
			stride *= page
		}
	}
}

// each visits a list's entries after the first few, in order.
func each[T any](ctx context.Context, r *Record, records solr.Records, after, size int, visit func(stored[T])) error {
	// Most reads find little or nothing, so a request grows only while the last came back full.
	for ask := min(size, 4); ; {
		docs, err := r.probe(ctx, records, after, 1, ask)
		if err != nil || len(docs) == 0 {
			return err
		}
		for _, doc := range docs {
			entry, err := decode[T](doc)
			if err != nil {
				return err
			}
			visit(entry)
		}
		after += len(docs)
		if len(docs) < ask {
			ask = singly
		} else {
			ask = size
		}
	}
}

func values[T any](ctx context.Context, r *Record, records solr.Records, size int) (list []T, err error) {
	err = each(ctx, r, records, 0, size, func(entry stored[T]) { list = append(list, entry.value) })
	return list, err
}

// insert creates entry n of a list, or returns solr.ErrConflict.
func insert[T any](ctx context.Context, r *Record, records solr.Records, n int, value T) error {
	return write(ctx, r, records, stored[T]{id: r.entryID(records, n), version: solr.MustNotExist}, value, n)
}

// push appends to a list that has at least known entries, and returns the new entry's number.
func push[T any](ctx context.Context, r *Record, records solr.Records, known int, entry func(n int) T) (int, error) {
	// Solr logs every conflict as an error, so the end is looked for rather than guessed when nothing is known.
	for look := known == 0; ; look, known = true, known+1 {
		var err error
		if look {
			known, err = r.length(ctx, records, known)
		}
		if err == nil {
			err = insert(ctx, r, records, known+1, entry(known+1))
		}
		if !errors.Is(err, solr.ErrConflict) {
			return known + 1, err
		}
	}
}

// WithGrace returns a context that outlives ctx by a few seconds, so that writes which belong together are all made.
func WithGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(5*time.Second, cancel) })
	return lingering, func() {
		stop()
		cancel()
	}
}
