// Package execution is Datalayer's canonical orchestration model: the records
// that this service shares with ai-agents, and the rules that need no I/O.
//
// The other side rejects unknown fields and expects nulls to be written out,
// so the structs here have exactly the canonical fields and omit none.
package execution

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
	"time"
)

// Text is an optional string: the empty string is null on the wire.
type Text string

// MarshalJSON writes null for the empty string.
func (t Text) MarshalJSON() ([]byte, error) {
	if t == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(t))
}

// List is a slice that is never null on the wire.
type List[T any] []T

// MarshalJSON writes [] for a nil slice.
func (l List[T]) MarshalJSON() ([]byte, error) {
	if l == nil {
		return []byte("[]"), nil
	}
	return json.Marshal([]T(l))
}

// Data is free-form content of an event or an error.
type Data = map[string]any

// Now is the current time at the precision that Python's parser keeps.
func Now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

// DerivedID returns prefix and 32 hex digits that depend only on parts, so that
// repeating a piece of work names the record it made the first time.
func DerivedID(prefix string, parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return prefix + hex.EncodeToString(sum[:16])
}
