package durable

import (
	"crypto/aes"
	"crypto/cipher"
	"errors"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Codec transforms payloads on their way to and from the database. Payloads stored before a codec
// was configured stay readable.
type Codec = durabletype.Codec

// NewAESCodec returns a codec that encrypts with AES-256-GCM under a 32-byte key, and also decrypts
// with any of the others. To rotate: add the new key to the others everywhere, then make it the first,
// and keep the old one for as long as runs that it encrypted are stored. Rotate before four billion payloads.
func NewAESCodec(key []byte, others ...[]byte) (Codec, error) {
	var codec aesCodec
	for i, key := range append([][]byte{key}, others...) {
		if len(key) != 32 {
			return nil, ErrInvalid.Withf("key %d is %d bytes long, not 32", i+1, len(key))
		}
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, err
		}
		aead, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return nil, err
		}
		codec = append(codec, aead)
	}
	return codec, nil
}

type aesCodec []cipher.AEAD

func (c aesCodec) Encode(plain []byte) ([]byte, error) { return c[0].Seal(nil, nil, plain, nil), nil }

func (c aesCodec) Decode(stored []byte) ([]byte, error) {
	for _, aead := range c {
		if plain, err := aead.Open(nil, nil, stored, nil); err == nil {
			return plain, nil
		}
	}
	return nil, errors.New("none of the keys decrypts it")
}
