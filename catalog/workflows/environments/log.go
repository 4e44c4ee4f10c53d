package environments

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

const (
	maxChunkBytes    = 64 << 10
	maxChunksPerCall = 16
	maxLogBytes      = 8 << 20

	// unknownSequence is past the end of any log. Runtimes answers the gap with the number that comes next, which
	// no worker can know: a lost one may have written more than it recorded, and a number used twice drops its text.
	unknownSequence = 1 << 30
)

// buildLog sends what one operation logs to a build's record, in numbered chunks, while the operation runs.
type buildLog struct {
	registry registry
	buildUID string

	mu      sync.Mutex
	pending []byte
	written int

	next   int
	unsent []logChunk // kept as they are until acknowledged, so that a repeat is a true replay
	closed bool
}

func (l *buildLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.written <= maxLogBytes {
		text := strings.ToValidUTF8(string(p), "\uFFFD")
		if l.written += len(text); l.written > maxLogBytes {
			text = "\n[the log of this operation is cut at 8 MiB]\n"
		}
		l.pending = append(l.pending, text...)
	}
	return len(p), nil
}

// follow sends the log every tick, and once more when stop is called. A log that can't be sent fails nothing.
func (l *buildLog) follow(ctx context.Context, tick time.Duration, logger *slog.Logger) (stop func()) {
	l.next = unknownSequence
	ctx = context.WithoutCancel(ctx) // the last lines say why a build stopped
	stopping := make(chan struct{})
	var sender sync.WaitGroup
	sender.Go(func() {
		for {
			select {
			case <-time.After(tick):
				_ = l.send(ctx) // tried again on the next tick
			case <-stopping:
				if err := l.send(ctx); err != nil {
					logger.Warn("the end of a build's log could not be stored", "build_uid", l.buildUID, "error", err)
				}
				return
			}
		}
	})
	return func() {
		close(stopping)
		sender.Wait()
	}
}

func (l *buildLog) send(ctx context.Context) error {
	for !l.closed {
		if len(l.unsent) == 0 {
			if l.unsent = l.take(); len(l.unsent) == 0 {
				break
			}
		}
		for i := range l.unsent {
			l.unsent[i].Sequence = l.next + i
		}
		err := l.registry.appendLog(ctx, l.buildUID, l.unsent)
		if err == nil {
			l.next, l.unsent = l.next+len(l.unsent), nil
			continue
		}
		next, told := nextSequence(err)
		if !told {
			return err
		}
		// A conflict over the right number means that the build has ended.
		l.next, l.closed = next, next == l.next
	}
	return nil
}

func (l *buildLog) take() (chunks []logChunk) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.pending) > 0 && len(chunks) < maxChunksPerCall {
		text := rest.Cut(string(l.pending[:min(len(l.pending), maxChunkBytes)]), maxChunkBytes)
		chunks, l.pending = append(chunks, logChunk{Text: text}), l.pending[len(text):]
	}
	return chunks
}

func nextSequence(err error) (next int, told bool) {
	if failed, ok := errors.AsType[*rest.Error](err); ok && isConflict(err) {
		for _, value := range gjson.GetManyBytes(failed.Body, "nextSequence", "detail.nextSequence") {
			if value.Type == gjson.Number {
				return int(value.Int()), true
			}
		}
	}
	return 0, false
}
