package sql

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
	"github.com/datalayer/datalayer-durable/sql/internal/noticetext"
)

// quietLimit is how long a listening connection may be silent before it is tested.
const quietLimit = 5 * time.Second

func (s *schema) channel() string { return s.name + ".durable" }

// addNotices announces the batch's notices and its new jobs.
func (x *exchange) addNotices(origin string) {
	channels, payloads := x.jobNotices(origin != noticetext.AnyOrigin)
	for notices := range slices.Chunk(x.b.Notices, noticetext.MaxNotices) {
		channels, payloads = append(channels, x.schema.channel()), append(payloads, noticetext.Encode(origin, notices))
	}
	if len(channels) > 0 {
		x.exec(func(q *db.Queries) error { return q.Notify(x.ctx, channels, payloads) })
	}
}

// Listen implements [store.Store].
func (s *Store) Listen(ctx context.Context, report func([]store.Notice)) {
	for ctx.Err() == nil && !s.pollOnly {
		s.outages.Note(ctx, "listen", s.listen(ctx, report))
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}

// listen reports notices until its connection fails.
func (s *Store) listen(ctx context.Context, report func([]store.Notice)) error {
	within := func(timeout time.Duration, call func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return call(ctx)
	}
	pooled, err := s.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	conn := pooled.Hijack()
	defer func() { _ = within(s.timeout, conn.Close) }()
	if _, err := conn.Exec(ctx, "LISTEN "+pgx.Identifier{s.schema.channel()}.Sanitize()); err != nil {
		return err
	}
	s.outages.Clear("listen")
	report(nil)
	for {
		err := within(quietLimit, func(ctx context.Context) error {
			heard, err := conn.WaitForNotification(ctx)
			if err == nil && !strings.HasPrefix(heard.Payload, s.origin) {
				if notices := noticetext.Decode(heard.Payload); notices != nil {
					report(notices)
				}
			}
			return err
		})
		if errors.Is(err, context.DeadlineExceeded) {
			err = within(s.timeout, conn.Ping)
		}
		if err != nil {
			return err
		}
	}
}
