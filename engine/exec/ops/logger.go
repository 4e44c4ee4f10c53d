package ops

import (
	"context"
	"log/slog"

	"github.com/datalayer/datalayer-durable/engine/exec"
)

// Logger returns the engine's logger for a branch's code: it names the run, and is silent in a replay.
func Logger(b *exec.Branch) *slog.Logger {
	run := b.Identity()
	return slog.New(replayAware{b.Logger().Handler(), b}).With("workflow", run.Workflow, "uid", run.UID)
}

type replayAware struct {
	slog.Handler
	branch *exec.Branch
}

func (h replayAware) Enabled(ctx context.Context, level slog.Level) bool {
	return !h.branch.Replaying() && h.Handler.Enabled(ctx, level)
}

func (h replayAware) Handle(ctx context.Context, record slog.Record) error {
	if ctx == context.Background() { // It is what slog passes if the caller gives none.
		ctx = h.branch.Values()
	}
	return h.Handler.Handle(ctx, record)
}

func (h replayAware) WithAttrs(attrs []slog.Attr) slog.Handler {
	return replayAware{h.Handler.WithAttrs(attrs), h.branch}
}

func (h replayAware) WithGroup(name string) slog.Handler {
	return replayAware{h.Handler.WithGroup(name), h.branch}
}
