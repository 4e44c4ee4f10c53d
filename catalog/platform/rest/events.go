package rest

import (
	"bufio"
	"bytes"
	"io"
	"iter"
)

// Events yields the data of each server-sent event. One that the stream's end cuts short is dropped, and one of
// more than limit bytes ends the sequence with [bufio.ErrTooLong].
func Events(stream io.Reader, limit int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		lines := bufio.NewScanner(stream)
		lines.Buffer(nil, limit)
		var data []byte
		for lines.Scan() {
			if value, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); ok {
				data = append(append(data, value...), '\n')
			}
			if len(data) > limit {
				yield(nil, bufio.ErrTooLong)
				return
			}
			if len(lines.Bytes()) == 0 {
				if event := bytes.TrimSpace(data); len(event) > 0 && !yield(event, nil) {
					return
				}
				data = nil
			}
		}
		if err := lines.Err(); err != nil {
			yield(nil, err)
		}
	}
}
