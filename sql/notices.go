package sql

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

const (
	// A notice is its sender's origin, then the base64 of its topics.
	originLength = 8
	anyOrigin    = "--------"
	topicLength  = 1 + len(engine.ID{})
	// topicsPerNotice keeps a notice under PostgreSQL's 8,000 bytes.
	topicsPerNotice = 340
	// quietLimit is how long a listening connection may be silent before it is tested.
	quietLimit = 5 * time.Second
)

func (s *schema) channel() string { return s.name + ".durable" }

// addNotices announces the batch's topics, and tells River of new jobs as its own insert would.
func (x *exchange) addNotices(origin string) {
	var channels, payloads []string
	for _, queue := range x.rung {
		channels, payloads = append(channels, x.schema.name+".river_insert"), append(payloads, `{"queue":"`+queue+`"}`)
	}
	for topics := range slices.Chunk(x.b.Notices, topicsPerNotice) {
		channels, payloads = append(channels, x.schema.channel()), append(payloads, encodeNotice(origin, topics))
	}
	if len(channels) > 0 {
		x.exec(func(q *db.Queries) error { return q.Notify(x.ctx, channels, payloads) })
	}
}

func encodeNotice(origin string, topics []engine.Topic) string {
	raw := make([]byte, 0, len(topics)*topicLength)
	for _, topic := range topics {
		raw = append(append(raw, byte(topic.Kind)), topic.ID[:]...)
	}
	return origin + base64.RawStdEncoding.EncodeToString(raw)
}

// decodeNotice returns no topics for a payload that encodeNotice didn't make.
func decodeNotice(payload string) (topics []engine.Topic) {
	raw, err := base64.RawStdEncoding.DecodeString(payload[min(originLength, len(payload)):])
	if err != nil || len(raw)%topicLength != 0 {
		return nil
	}
	for topic := range slices.Chunk(raw, topicLength) {
		topics = append(topics, engine.Topic{Kind: engine.TopicKind(topic[0]), ID: engine.ID(topic[1:])})
	}
	return topics
}

// Listen implements [engine.Store].
func (s *Store) Listen(ctx context.Context, report func([]engine.Topic)) {
	for ctx.Err() == nil && !s.pollOnly {
		s.outages.Note(ctx, "listen", s.listen(ctx, report))
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}

// listen reports notices until its connection fails.
func (s *Store) listen(ctx context.Context, report func([]engine.Topic)) error {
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
			notice, err := conn.WaitForNotification(ctx)
			if err == nil && !strings.HasPrefix(notice.Payload, s.origin) {
				if topics := decodeNotice(notice.Payload); topics != nil {
					report(topics)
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
