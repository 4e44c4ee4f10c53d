// Package noticetext is the payload of a notification: its sender's origin, then the base64 of its notices.
package noticetext

import (
	"encoding/base64"
	"slices"

	"github.com/datalayer/datalayer-durable/engine/store"
)

const (
	// OriginLength is that of the text by which a process knows its own notifications.
	OriginLength = 8
	// AnyOrigin is no process's, so that the sender hears the notices too.
	AnyOrigin = "--------"
	// MaxNotices keeps a payload under PostgreSQL's 8,000 bytes.
	MaxNotices = 340

	noticeLength = 1 + len(store.ID{})
)

// Encode returns a payload.
func Encode(origin string, notices []store.Notice) string {
	raw := make([]byte, 0, len(notices)*noticeLength)
	for _, notice := range notices {
		raw = append(append(raw, byte(notice.Kind)), notice.ID[:]...)
	}
	return origin + base64.RawStdEncoding.EncodeToString(raw)
}

// Decode returns no notices for a payload that Encode didn't make.
func Decode(payload string) (notices []store.Notice) {
	raw, err := base64.RawStdEncoding.DecodeString(payload[min(OriginLength, len(payload)):])
	if err != nil || len(raw)%noticeLength != 0 {
		return nil
	}
	for notice := range slices.Chunk(raw, noticeLength) {
		notices = append(notices, store.Notice{Kind: store.NoticeKind(notice[0]), ID: store.ID(notice[1:])})
	}
	return notices
}
