package builder

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"
)

const (
	// minSecretLength keeps a value such as a region's "us" from being blanked out of every word.
	minSecretLength = 6
	maxLineBytes    = 1 << 20
	maxQuotedRunes  = 300
)

// newRedactor blanks a request's secrets, in the spellings that tools print them in.
func newRedactor(request Request) *strings.Replacer {
	var spellings []string
	for _, secret := range slices.AppendSeq(slices.Collect(maps.Values(request.Secrets)), maps.Values(request.Provider)) {
		quoted, _ := json.Marshal(secret) // a string always encodes
		if len(secret) >= minSecretLength {
			spellings = append(spellings, string(quoted[1:len(quoted)-1]), url.QueryEscape(secret),
				base64.RawStdEncoding.EncodeToString([]byte(secret)))
		}
		// The log is redacted a line at a time.
		for line := range strings.FieldsFuncSeq(secret, func(r rune) bool { return r == '\n' || r == '\r' }) {
			if line = strings.TrimSpace(line); len(line) >= minSecretLength {
				spellings = append(spellings, line)
			}
		}
	}
	// Longest first, for a secret that begins with another.
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, spelling := range spellings {
		pairs = append(pairs, spelling, "[redacted]")
	}
	return strings.NewReplacer(pairs...)
}

// lineWriter passes on whole lines, so that a secret split over two writes is still found.
type lineWriter struct {
	out     io.Writer
	secrets *strings.Replacer
	line    []byte
	// last is the start of the last line that said something.
	last string
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		end := bytes.IndexAny(rest, "\r\n") + 1
		if end == 0 {
			end = len(rest)
		}
		if len(w.line) <= maxLineBytes {
			w.line = append(w.line, rest[:end]...)
		}
		if final := rest[end-1]; final == '\r' || final == '\n' {
			w.flush()
		}
		rest = rest[end:]
	}
	return len(p), nil
}

func (w *lineWriter) flush() {
	line := "[a line longer than 1 MiB was left out]\n"
	if len(w.line) <= maxLineBytes {
		line = w.secrets.Replace(string(w.line))
	}
	w.line = w.line[:0]
	if said := strings.TrimSpace(line); said != "" {
		w.last = fmt.Sprintf("%.*s", maxQuotedRunes, said)
	}
	_, _ = io.WriteString(w.out, line) // a log that can't be kept doesn't fail the build
}
