package durable

import (
	"context"
	"iter"
	"time"

	"github.com/datalayer/datalayer-durable/engine/effects"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/inspect"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// State names a value that a run publishes for clients to read, and gives its type.
type State[T any] struct{ Name string }

// Set publishes a value from a workflow's function. A replay doesn't publish it again.
func (s State[T]) Set(ctx Context, value T) error {
	return ops.Publish(ctx.branch, store.PublishedState, s.Name, value)
}

// SetInStep publishes a value from inside a step.
func (s State[T]) SetInStep(ctx context.Context, value T) error {
	return exec.PublishInStep(ctx, store.PublishedState, s.Name, value)
}

// Get returns the value that a run last published, and whether it has published one.
func (s State[T]) Get(ctx context.Context, client *Client, uid string) (value T, found bool, err error) {
	found, err = client.engine.Inspector.State(ctx, uid, s.Name, &value)
	value, err = orZero(&value, err)
	return value, found && err == nil, err
}

// Stream names an ordered series of values that a run publishes, and gives their type.
type Stream[T any] struct{ Name string }

// Item is one value of a stream.
type Item[T any] struct {
	// Offset rises along the stream, though not always by one.
	Offset int
	Value  T
	At     time.Time
}

// Append adds values from a workflow's function, exactly once.
func (s Stream[T]) Append(ctx Context, values ...T) error {
	return ops.Publish(ctx.branch, store.PublishedStream, s.Name, boxed(values)...)
}

// AppendInStep adds values from inside a step. If the step is repeated, so are they. It doesn't wait for them:
// they are stored in order, as soon as they can be, and before the step's outcome or anything that it then saves or sets.
func (s Stream[T]) AppendInStep(ctx context.Context, values ...T) error {
	return exec.PublishInStep(ctx, store.PublishedStream, s.Name, boxed(values)...)
}

// Trim deletes all but the last keep items. A reader that has yet to read some of the others gets
// [ErrTrimmed], with an [Item] whose Offset is the one to read after.
func (s Stream[T]) Trim(ctx Context, keep int) error {
	return effects.TrimStream(ctx.branch, s.Name, keep)
}

func boxed[T any](values []T) []any {
	boxes := make([]any, len(values))
	for i, value := range values {
		boxes[i] = value
	}
	return boxes
}

// Read yields the items stored so far that follow an offset; 0 is the beginning. An error is the last thing yielded.
func (s Stream[T]) Read(ctx context.Context, client *Client, uid string, after int) iter.Seq2[Item[T], error] {
	return readStream[T](ctx, client, inspect.StreamQuery{UID: uid, Name: s.Name, After: after})
}

// Follow is Read that goes on yielding new items until the run has ended.
func (s Stream[T]) Follow(ctx context.Context, client *Client, uid string, after int) iter.Seq2[Item[T], error] {
	return readStream[T](ctx, client, inspect.StreamQuery{UID: uid, Name: s.Name, After: after, Follow: true})
}

func readStream[T any](ctx context.Context, client *Client, query inspect.StreamQuery) iter.Seq2[Item[T], error] {
	return func(yield func(Item[T], error) bool) {
		err := client.engine.Inspector.ReadStream(ctx, query, func(stored store.Publication, decode func(any) error) bool {
			item := Item[T]{Offset: stored.Offset, At: stored.At}
			err := decode(&item.Value)
			return yield(item, err) && err == nil
		})
		if err != nil {
			yield(Item[T]{}, err)
		}
	}
}
