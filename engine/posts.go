package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// PostKind is the sort of thing that a run has put out for others to read.
type PostKind string

// The kinds of post. Only a stream keeps more than its latest value.
const (
	PostState    PostKind = "state"
	PostStream   PostKind = "stream"
	PostProgress PostKind = "progress"
)

// Post is a value beside a run's journal. One with the same kind, name and offset replaces it.
type Post struct {
	Run  ID
	Kind PostKind
	Name string
	// Offset orders a run's stream items, from 1. It is 0 for the other kinds.
	Offset int
	Value  Payload
	At     time.Time
}

const (
	postOverhead = 64
	postsPerRead = 100
)

// Publish sets a run's state or adds to its stream. A replay doesn't do it again.
func (b *Branch) Publish(kind PostKind, name string, values ...any) error {
	if err := b.begin("the name", name, nil); err != nil {
		return err
	}
	x := b.x
	defer x.mu.Unlock()
	done := b.operate(durabletype.KindMark, string(kind)+":"+name, func(key durabletype.Key, op *operation) {
		err := x.post(kind, name, values, func(size int, put func(*txn, *row) error) {
			b.recordWith(key, size, func(t *txn, r *row, write func(Outcome)) (stage, error) {
				if err := put(t, r); err != nil {
					write(x.failed(key, failureOf(err)))
				} else {
					write(plainValue(len(values)))
				}
				return nil, nil
			})
		})
		if op.done == nil {
			b.exitIfDead()
			b.fail(key, failureOf(err))
		}
	})
	return b.open(done.Key, done.Outcome, nil)
}

// PublishInStep is Publish from inside a step. A repeated attempt publishes again.
func PublishInStep(ctx context.Context, kind PostKind, name string, values ...any) error {
	step, err := stepOf(ctx)
	if err != nil {
		return err
	}
	x := step.branch.x
	if kind == PostProgress {
		name = x.operationID(step.key)
	}
	if err := durabletype.CheckName("the name", name); err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if step.over {
		return durabletype.ErrMisuse.Withf("the step that this context came from has returned")
	}
	// The run must not park under this write, even if the step returns meanwhile.
	x.active++
	defer x.deactivate()
	return x.post(kind, name, values, func(size int, put func(*txn, *row) error) {
		x.write(size, x.fenced(func(t *txn, r *row) (stage, error) { _ = put(t, r); return nil, nil }))
	})
}

// post encodes values, and has commit run put in a fenced transition. It returns put's last error.
func (x *execution) post(kind PostKind, name string, values []any, commit func(size int, put func(*txn, *row) error)) (err error) {
	posts, size := make([]Post, len(values)), 0
	x.unlocked(func() {
		for i, value := range values {
			posts[i] = Post{Run: x.id, Kind: kind, Name: name}
			if posts[i].Value, err = x.worker.engine.payloads.encode(value); err != nil {
				return
			}
			size += len(posts[i].Value) + postOverhead
		}
	})
	if err != nil {
		return err
	}
	// Unlike a mutex, a condition lets a test's fake clock move on.
	for x.posting {
		x.posted.Wait()
	}
	x.posting = true
	before := x.posts
	// commit doesn't return if the branch was killed meanwhile, though the posts are stored.
	defer func() {
		if err == nil && x.fate == nil && kind == PostStream {
			x.posts += len(posts)
		}
		x.posting = false
		x.posted.Signal()
	}()
	if x.fate != nil {
		return durabletype.ErrInterrupted
	}
	commit(size, func(t *txn, r *row) error {
		if err = nil; kind == PostStream {
			if r.Posts > before {
				return nil // The last try committed.
			}
			if r.PostBytes+size > durabletype.MaxHistoryBytes {
				err = durabletype.ErrTooLarge.Withf("a run's streams hold at most %d bytes", durabletype.MaxHistoryBytes)
				return err
			}
			for i := range posts {
				posts[i].Offset = before + 1 + i
			}
			r.Posts, r.PostBytes = before+len(posts), r.PostBytes+size
			t.touch(r)
			t.notify(Topic{topicPosted, r.ID})
		}
		t.batch.Posts = append(t.batch.Posts, posts...)
		return nil
	})
	if x.fate != nil {
		return durabletype.ErrInterrupted
	}
	return err
}

// LoadProgress decodes what an earlier attempt of ctx's step saved, and reports whether there was any.
func LoadProgress(ctx context.Context, out any) (bool, error) {
	step, err := stepOf(ctx)
	if err != nil {
		return false, err
	}
	x := step.branch.x
	// An outage must not become the step's failure.
	for attempt := 1; ; attempt++ {
		found, err := x.worker.engine.latestPost(ctx, x.id, PostProgress, x.operationID(step.key), out)
		if !errors.Is(err, durabletype.ErrUnavailable) || !sleep(ctx, retryDelay(attempt)) {
			return found, err
		}
	}
}

// State decodes the value that a run last published under a name, and reports whether there was one.
func (e *Engine) State(ctx context.Context, uid, name string, out any) (bool, error) {
	run, err := e.lookup(ctx, nil, Lookup{Ref: Ref{UID: uid}})
	if err := cmp.Or(err, durabletype.CheckName("the name", name)); err != nil {
		return false, err
	}
	return e.latestPost(ctx, run.ID, PostState, name, out)
}

func (e *Engine) latestPost(ctx context.Context, run ID, kind PostKind, name string, out any) (bool, error) {
	posts, err := e.readPosts(ctx, run, kind, name, -1)
	if err != nil || len(posts) == 0 {
		return false, err
	}
	return true, e.payloads.decode(posts[0].Value, out)
}

func (e *Engine) readPosts(ctx context.Context, run ID, kind PostKind, name string, after int) ([]Post, error) {
	return ask(ctx, e.options.CallTimeout, func(ctx context.Context) ([]Post, error) {
		return e.store.ReadPosts(ctx, run, kind, name, after, postsPerRead)
	})
}

// StreamQuery selects the items of a run's stream that follow an offset.
type StreamQuery struct {
	UID, Name string
	After     int
	// Follow waits for more items until the run has ended.
	Follow bool
}

// ReadStream calls each for the selected items, in order, until it returns false.
func (e *Engine) ReadStream(ctx context.Context, query StreamQuery, each func(post Post, decode func(out any) error) bool) error {
	run, err := e.lookup(ctx, nil, Lookup{Ref: Ref{UID: query.UID}})
	if err := cmp.Or(err, durabletype.CheckName("the name", query.Name)); err != nil {
		return err
	}
	drain := func() (stopped bool, err error) {
		for {
			posts, err := e.readPosts(ctx, run.ID, PostStream, query.Name, query.After)
			for _, post := range posts {
				query.After = post.Offset
				if !each(post, func(out any) error { return e.payloads.decode(post.Value, out) }) {
					return true, nil
				}
			}
			if len(posts) < postsPerRead {
				return false, err
			}
		}
	}
	if !query.Follow {
		_, err := drain()
		return err
	}
	return e.watch(ctx, func(*Outcome) (bool, error) {
		// The status is read first, so that the items of a run seen as ended are all there.
		current, err := e.lookup(ctx, nil, Lookup{Ref: Ref{ID: run.ID}})
		if err != nil {
			return false, err
		}
		stopped, err := drain()
		return stopped || err == nil && current.Status.Ended(), err
	}, Topic{topicPosted, run.ID}, Topic{topicEnded, run.ID})
}
