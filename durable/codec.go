package durable

import (
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/aescodec"
)

// Codec transforms payloads on their way to and from the database. Payloads stored before a codec
// was configured stay readable.
type Codec = durabletype.Codec

// NewAESCodec returns a codec that encrypts with AES-256-GCM under a 32-byte key, and also decrypts
// with any of the others. To rotate: add the new key to the others everywhere, then make it the first,
// and keep the old one for as long as runs that it encrypted are stored. Rotate before four billion payloads.
func NewAESCodec(key []byte, others ...[]byte) (Codec, error) {
	return aescodec.New(append([][]byte{key}, others...))
}
