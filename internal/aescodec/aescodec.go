// Package aescodec encrypts payloads with AES-256-GCM.
package aescodec

import (
	"crypto/aes"
	"crypto/cipher"
	"errors"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// New returns a codec that encrypts with the first key, and decrypts with any.
func New(keys [][]byte) (durabletype.Codec, error) {
	var codec aesCodec
	for i, key := range keys {
		if len(key) != 32 {
			return nil, durabletype.ErrInvalid.Withf("key %d is %d bytes long, not 32", i+1, len(key))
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
