package temporal

import (
	"bytes"
	"fmt"
	"maps"
	"sync"

	"github.com/klauspost/compress/zstd"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Temporal refuses a payload over 2 MiB, and a run carries all that it knows in one. These limits share that out.
const (
	// MaxArguments bounds a run's arguments, in bytes once compressed.
	MaxArguments = 1 << 20
	// MaxCarried bounds a run's arguments and all its steps' values together, in bytes once compressed.
	MaxCarried = 1280 << 10
	// MaxUnread bounds the signals that a run has accepted and not yet acted on, in bytes.
	MaxUnread = 256 << 10

	// smallReply always fits, so that a run at its limit can still clean up.
	smallReply = 4 << 10
	// compressAbove leaves ordinary payloads readable in Temporal's own tools.
	compressAbove = 128 << 10
	// maxExpanded is far above what the limits above let in.
	maxExpanded = 1 << 30

	compressedEncoding = "json/zstd"
)

// payloads is JSON, compressed when large. zstd's window also folds a value that is both a step's and the run's result.
var payloads = converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), compression{})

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

// checkSize says so if value would be stored in more than limit bytes.
func checkSize(value any, limit int) error {
	payload, err := payloads.ToPayload(value)
	if err == nil && len(payload.Data) > limit {
		return fmt.Errorf("%d bytes once compressed, and the limit on Temporal is %d", len(payload.Data), limit)
	}
	return err
}

// checkCarried refuses a reply that would leave the run with more than it can pass to its next step.
func checkCarried(in stepcall.Invocation, reply stepcall.Reply) *durabletype.Error {
	if checkSize(reply, smallReply) == nil {
		return nil
	}
	in.State, in.Woke = nil, catalog.Wake{}
	if reply.IsResult {
		in.Outcome.Result = reply.Value
	}
	if err := checkSize([]any{in, reply}, MaxCarried); err != nil {
		failure := catalog.Failure(catalog.CodeInvalid, "cannot store the step's value: with the run's arguments and earlier values it is %v", err)
		failure.Step = in.Step
		return failure
	}
	return nil
}
