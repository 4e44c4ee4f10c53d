// Package compressed converts values to Temporal's payloads and back, and compresses the large ones.
package compressed

import (
	"bytes"
	"maps"
	"sync"

	"github.com/klauspost/compress/zstd"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
)

const (
	// compressAbove leaves ordinary payloads readable in Temporal's own tools.
	compressAbove = 128 << 10
	// maxExpanded is far above what the engine's limits let in.
	maxExpanded = 1 << 30

	compressedEncoding = "json/zstd"
)

// JSON is the usual converter, with large payloads compressed. zstd's window also folds a value that is both a step's and the run's result.
var JSON = converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), compression{})

var (
	// Neither constructor can fail with these options.
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(2))
		return encoder
	})
	expander = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxExpanded))
		return decoder
	})
)

type compression struct{}

func (compression) Encode(all []*commonpb.Payload) ([]*commonpb.Payload, error) {
	return recode(all, converter.MetadataEncodingJSON, compressedEncoding, compressAbove, func(data []byte) ([]byte, error) {
		return compressor().EncodeAll(data, nil), nil
	})
}

func (compression) Decode(all []*commonpb.Payload) ([]*commonpb.Payload, error) {
	return recode(all, compressedEncoding, converter.MetadataEncodingJSON, 0, func(data []byte) ([]byte, error) {
		return expander().DecodeAll(data, nil)
	})
}

// recode converts the payloads that have the encoding from and are longer than above.
func recode(all []*commonpb.Payload, from, to string, above int, convert func([]byte) ([]byte, error)) ([]*commonpb.Payload, error) {
	recoded := make([]*commonpb.Payload, len(all))
	for i, payload := range all {
		recoded[i] = payload
		if len(payload.GetData()) <= above || !bytes.Equal(payload.Metadata[converter.MetadataEncoding], []byte(from)) {
			continue
		}
		data, err := convert(payload.Data)
		if err != nil {
			return nil, err
		}
		recoded[i] = &commonpb.Payload{Metadata: maps.Clone(payload.Metadata), Data: data}
		recoded[i].Metadata[converter.MetadataEncoding] = []byte(to)
	}
	return recoded, nil
}
