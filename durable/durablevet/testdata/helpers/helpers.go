// Package helpers is called by the workflows of other packages. It is not at fault by itself.
package helpers

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durablevet/testdata/helpers/deeper"
)

func Reference() string { return fmt.Sprint("ref-", deeper.Stamp()) }

var Now = time.Now

type Store[T any] struct{}

func (Store[T]) Load(name string) ([]byte, error) { return os.ReadFile(name) }

func Background(f func()) { go f() }

func Even(n int) bool { return n == 0 && time.Now().IsZero() || Odd(n-1) }

func Odd(n int) bool { return n != 0 && Even(n-1) }

func Keys[M ~map[string]V, V any](m M) (keys []string) {
	for key := range m {
		keys = append(keys, key)
	}
	return
}

func SortedKeys(m map[string]int) []string {
	keys := Keys(m)
	Arrange(keys)
	return keys
}

func Arrange(keys []string) { slices.Sort(keys) }

func Entries(m map[string]int) func(func(string) bool) {
	return func(yield func(string) bool) {
		for key := range maps.Keys(m) {
			if !yield(key) {
				return
			}
		}
	}
}

func Pay(ctx durable.Context, who string) error {
	return durable.Do(ctx, "pay", func(context.Context) error { return os.WriteFile(who, nil, 0o600) }, durable.AtMostOnce())
}

func PayAll(ctx durable.Context, people []string) {
	for _, who := range people {
		Pay(ctx, who)
	}
}

func Retrying[T any](ctx durable.Context, name string, fn func() (T, error)) (T, error) {
	return durable.Step(ctx, name, func(context.Context) (T, error) { return fn() }, durable.Retry(durable.RetryPolicy{}))
}

func Async(ctx durable.Context, fn func(durable.Context) (int, error)) *durable.Future[int] {
	return durable.Go(ctx, "async", fn)
}

type Inbox[T any] struct{ Signal durable.Signal[[]T] }

var (
	once    sync.Once
	mu      sync.Mutex
	buffers = sync.Pool{New: func() any { return new([]byte) }}
	prefix  string
)

func Format(n int) string {
	once.Do(func() { prefix = os.Getenv("PREFIX") })
	mu.Lock()
	defer mu.Unlock()
	defer buffers.Put(buffers.Get())
	return fmt.Sprint(prefix, n)
}

func Remove(name string) func(context.Context) error {
	return func(context.Context) error { return os.Remove(name) }
}

func Measure() time.Time {
	return time.Now() //durablevet:ignore It only feeds a metric.
}
