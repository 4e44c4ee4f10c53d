package durabletype

import (
	"encoding/base64"
	"encoding/json"
	"time"
)

// ListPosition is a run's place in a list. An engine's cursor is a struct that embeds it, and adds
// whatever orders the runs that share a time.
type ListPosition struct {
	Ended bool `json:"e,omitzero"`
	// Time is when an open run was created, or when an ended run ended.
	Time time.Time `json:"t"`
}

func (p ListPosition) position() ListPosition { return p }

// Cursor is any struct that embeds [ListPosition]. It names the last run of a page.
type Cursor interface{ position() ListPosition }

// FormatCursor returns the text that a caller passes back for the next page.
func FormatCursor(c Cursor) string {
	text, _ := json.Marshal(c) // It fails only on a year past 9999, which no run has.
	return base64.RawURLEncoding.EncodeToString(text)
}

// ParseCursor undoes [FormatCursor]. Empty text gives the zero cursor, which is the start of a list.
func ParseCursor[C Cursor](text string) (C, error) {
	var c, zero C
	if text == "" {
		return zero, nil
	}
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || json.Unmarshal(raw, &c) != nil || c.position().Time.Year() < 1970 {
		return zero, ErrInvalid.Withf("the cursor did not come from a list")
	}
	return c, nil
}
