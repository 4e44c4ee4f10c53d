package store

// Unread says where the signals are that earlier rounds have left. A round then reads those of a name only as it comes to need them.
// It may be dropped at any time, and the round then reads them all.
type Unread struct {
	// Through is the Seq of the last message that it covers. Each up to there is spent, or in a span of its topic.
	Through int             `json:"through"`
	Spans   map[string]Span `json:"spans"`
	// Bytes measures those in the spans, and Count counts them.
	Bytes int `json:"bytes"`
	Count int `json:"count"`
}

// Span is a range of Seqs, with both its ends.
type Span struct {
	First int `json:"first"`
	Last  int `json:"last"`
}

// SignalPage reads the first messages of a topic within a span that are not spent.
type SignalPage struct {
	Run   ID
	Topic string
	Span
	Limit int

	Messages []Message
}
