package sql

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

const (
	// A notification is its sender's origin, then the base64 of its notices.
	originLength = 8
	anyOrigin    = "--------"
	noticeLength = 1 + len(store.ID{})
	// noticesPerPayload keeps a notification under PostgreSQL's 8,000 bytes.
	noticesPerPayload = 340
	// quietLimit is how long a listening connection may be silent before it is tested.
	quietLimit = 5 * time.Second
)

func (s *schema) channel() string { return s.name + ".durable" }

// addNotices announces the batch's notices and its new jobs.
func (x *exchange) addNotices(origin string) {
	channels, payloads := x.jobNotices(origin != anyOrigin)
	for notices := range slices.Chunk(x.b.Notices, noticesPerPayload) {
		channels, payloads = append(channels, x.schema.channel()), append(payloads, encodeNotice(origin, notices))
	}
	if len(channels) > 0 {
		x.exec(func(q *db.Queries) error { return q.Notify(x.ctx, channels, payloads) })
	}
}

func encodeNotice(origin string, notices []store.Notice) string {
	raw := make([]byte, 0, len(notices)*noticeLength)
	for _, notice := range notices {
		raw = append(append(raw, byte(notice.Kind)), notice.ID[:]...)
	}
	return origin + base64.RawStdEncoding.EncodeToString(raw)
}

// decodeNotice returns no notices for a payload that encodeNotice didn't make.
func decodeNotice(payload string) (notices []store.Notice) {
	raw, err := base64.RawStdEncoding.DecodeString(payload[min(originLength, len(payload)):])
	if err != nil || len(raw)%noticeLength != 0 {
		return nil
	}
	for notice := range slices.Chunk(raw, noticeLength) {
		notices = append(notices, store.Notice{Kind: store.NoticeKind(notice[0]), ID: store.ID(notice[1:])})
	}
	return notices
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
				if notices := decodeNotice(heard.Payload); notices != nil {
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
