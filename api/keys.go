package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/datalayer/datalayer-durable/api/wire"
)

// KeyHeader is the header that carries a caller's key.
const KeyHeader = "X-API-Key"

// Key admits one caller.
type Key struct {
	Caller Caller
	// Secrets is asked on every request, so that keys rotate without a restart.
	// Each line of its answer is a valid key. A blank answer admits nobody.
	Secrets func() string
}

// Keys is an Authorizer that compares the X-API-Key header in constant time.
// If callers share a key, it is the first one's.
type Keys []Key

// Authorize implements Authorizer.
func (keys Keys) Authorize(r *http.Request) (Caller, error) {
	sent := strings.TrimSpace(r.Header.Get(KeyHeader))
	if sent == "" {
		return Caller{}, wire.ErrUnauthenticated.Withf("the %s header is missing", KeyHeader)
	}
	// Comparing digests hides the secrets' lengths too.
	digest := sha256.Sum256([]byte(sent))
	var matches []Caller
	for _, key := range keys {
		for secret := range strings.Lines(key.Secrets()) {
			known := sha256.Sum256([]byte(strings.TrimSpace(secret)))
			if subtle.ConstantTimeCompare(digest[:], known[:]) == 1 {
				matches = append(matches, key.Caller)
			}
		}
	}
	if len(matches) == 0 {
		return Caller{}, wire.ErrUnauthenticated.Withf("the %s header holds no known key", KeyHeader)
	}
	return matches[0], nil
}
