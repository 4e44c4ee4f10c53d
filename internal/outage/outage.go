// Package outage logs a failure that repeats once a minute, and its end once.
package outage

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const interval = time.Minute

// Log keeps a failing loop from flooding a logger.
type Log struct {
	logger *slog.Logger
	mu     sync.Mutex
	logged map[string]time.Time
}

// NewLog returns a Log that writes to logger.
func NewLog(logger *slog.Logger) *Log { return &Log{logger: logger, logged: map[string]time.Time{}} }

// Note records the result of an activity. Failures after ctx has ended are part of stopping, and ignored.
func (l *Log) Note(ctx context.Context, activity string, err error) {
	if err == nil {
		l.Clear(activity)
	} else if ctx.Err() == nil && l.due(activity) {
		l.logger.WarnContext(ctx, "database call failed; retrying", "activity", activity, "error", err)
	}
}

// Clear records that an activity works.
func (l *Log) Clear(activity string) {
	l.mu.Lock()
	_, failed := l.logged[activity]
	delete(l.logged, activity)
	l.mu.Unlock()
	if failed {
		l.logger.Info("database call works again", "activity", activity)
	}
}

func (l *Log) due(activity string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if last, failing := l.logged[activity]; failing && time.Since(last) < interval {
		return false
	}
	l.logged[activity] = time.Now()
	return true
}

// Handler wraps a library's logger so that each of its warnings passes once a minute, until ctx ends.
func Handler(ctx context.Context, logger *slog.Logger) slog.Handler {
	return handler{logger.Handler(), NewLog(logger), ctx.Err}
}

type handler struct {
	slog.Handler
	log     *Log
	stopped func() error
}

func (h handler) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	if h.stopped() == nil && h.log.due(record.Message) {
		return h.Handler.Handle(ctx, record)
	}
	return nil
}
