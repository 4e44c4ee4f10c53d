// Package payload turns Go values into what is stored, and back, exactly or not at all.
package payload

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"io"
	"reflect"
	"strings"
	"sync"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/fastjson"
)

// No JSON starts with this, so a codec can be introduced over existing data.
const codecMark = "~"

// Coder encodes and decodes every value that passes between Go and the store.
type Coder struct{ Codec durabletype.Codec }

// scratchpad is reused because making one costs more than coding a small value does.
type scratchpad struct {
	buffer  bytes.Buffer
	encoder *json.Encoder
	decoder *json.Decoder
	// fed counts the bytes given to decoder.
	fed  int64
	pool *sync.Pool
	fast jsonv2.Options
}

// The decoders of strictScratchpads report a key that the type lacks.
var scratchpads, strictScratchpads = newPool(false), newPool(true)

func newPool(strict bool) *sync.Pool {
	pool := &sync.Pool{}
	pool.New = func() any {
		c := &scratchpad{pool: pool, fast: fastjson.AsEncodingJSON}
		c.encoder, c.decoder = json.NewEncoder(&c.buffer), json.NewDecoder(&c.buffer)
		c.encoder.SetEscapeHTML(false)
		c.decoder.UseNumber()
		if strict {
			c.decoder.DisallowUnknownFields()
			c.fast = strictFastOptions
		}
		return c
	}
	return pool
}

// encode writes a value and a newline. JSON that a caller has sent needs only compacting.
func (c *scratchpad) encode(value any) error {
	if raw, ok := value.(json.RawMessage); ok && raw != nil {
		text, err := fastjson.AppendCompact(c.buffer.AvailableBuffer(), raw)
		c.buffer.Write(append(text, '\n'))
		return err
	}
	return c.encoder.Encode(value)
}

func (c *scratchpad) recycle() {
	const maxKept = 1 << 20
	if c.buffer.Cap() <= maxKept {
		c.buffer.Reset()
		c.pool.Put(c)
	}
}

// Encode stores a value as JSON, through the codec. It refuses one that would not come back.
func (p Coder) Encode(value any) (store.Payload, error) {
	t := reflect.TypeOf(value)
	plan := planOf(t)
	if plan.err != nil {
		return "", plan.err
	}
	if plan.needsAddress {
		value = addressOfCopy(reflect.ValueOf(value)).Interface()
	}
	c := scratchpads.Get().(*scratchpad)
	defer c.recycle()
	if err := failure.Catch(func() error { return c.encode(value) }); err != nil {
		return "", durabletype.ErrBadValue.Withf("the value can't be stored as JSON: %v", err)
	}
	text := c.buffer.Bytes()[:c.buffer.Len()-1]
	if len(text) > durabletype.MaxPayload {
		return "", durabletype.ErrTooLarge.Withf("the value is %d bytes of JSON; the limit is %d", len(text), durabletype.MaxPayload)
	}
	// encoding/json silently writes this escape for bytes that aren't UTF-8.
	if !utf8.Valid(text) || bytes.Contains(text, []byte(`\ufffd`)) && holdsBrokenText(reflect.ValueOf(value), 0) {
		return "", durabletype.ErrBadValue.Withf("the value holds a string that is not UTF-8; use []byte for binary data")
	}
	if err := plan.checkValue(reflect.ValueOf(value), text); err != nil {
		return "", refusal(t, err)
	}
	return p.Seal(store.Payload(text))
}

// EncodeEach encodes values, up to the first that it refuses.
func (p Coder) EncodeEach(values []any) (stored []store.Payload, err error) {
	stored = make([]store.Payload, len(values))
	for i := 0; i < len(values) && err == nil; i++ {
		stored[i], err = p.Encode(values[i])
	}
	return stored, err
}

// EncodeAll encodes values, and hashes them as they are before the codec.
func (p Coder) EncodeAll(values []any) (stored []store.Payload, digest string, err error) {
	stored, err = Coder{}.EncodeEach(values)
	sum := sha256.New()
	for i := 0; i < len(stored) && err == nil; i++ {
		_, _ = io.WriteString(sum, string(stored[i])+"\n")
		stored[i], err = p.Seal(stored[i])
	}
	return stored, hex.EncodeToString(sum.Sum(nil)[:8]), err
}

// Seal passes a payload that is plain JSON through the codec.
func (p Coder) Seal(plain store.Payload) (store.Payload, error) {
	if p.Codec == nil {
		return plain, nil
	}
	var stored []byte
	if err := failure.Catch(func() (err error) { stored, err = p.Codec.Encode([]byte(plain)); return err }); err != nil {
		return "", durabletype.ErrBadValue.Withf("the codec refused the value: %v", err)
	}
	return store.Payload(codecMark + base64.StdEncoding.EncodeToString(stored)), nil
}

// Plain returns the JSON in a payload.
func (p Coder) Plain(payload store.Payload) (json.RawMessage, error) {
	if payload == "" {
		return nil, nil
	}
	encoded, marked := strings.CutPrefix(string(payload), codecMark)
	if !marked {
		return json.RawMessage(payload), nil
	}
	if p.Codec == nil {
		return nil, durabletype.ErrBadValue.Withf("the value was stored through a codec, and this client has none")
	}
	stored, err := base64.StdEncoding.DecodeString(encoded)
	if err == nil {
		err = failure.Catch(func() (err error) { stored, err = p.Codec.Decode(stored); return err })
	}
	if err != nil {
		return nil, durabletype.ErrBadValue.Withf("the codec can't open the value: %v", err)
	}
	return stored, nil
}

// Decode fills in what into points to. With nil it only checks that the payload can be read.
func (p Coder) Decode(payload store.Payload, into any) error {
	text, err := p.open(payload, into)
	if err != nil || into == nil {
		return err
	}
	return Unmarshal(text, into)
}

// open returns the JSON in a payload, and clears what into points to.
func (p Coder) open(payload store.Payload, into any) (string, error) {
	if into != nil {
		reflect.ValueOf(into).Elem().SetZero() // JSON would merge with what is there.
	}
	if !strings.HasPrefix(string(payload), codecMark) {
		return string(payload), nil
	}
	text, err := p.Plain(payload)
	return string(text), err
}

// Unmarshal decodes JSON into a zero value, as every payload is decoded: a number in an interface keeps all its digits.
func Unmarshal[Text ~string | ~[]byte](text Text, into any) error {
	return unmarshal(scratchpads, text, into)
}

func unmarshal[Text ~string | ~[]byte](pool *sync.Pool, text Text, into any) error {
	c := pool.Get().(*scratchpad)
	// The newline tells the decoder where a number ends.
	c.buffer.Write(append(append(c.buffer.AvailableBuffer(), text...), '\n'))
	if unmarshalFast(c.buffer.Bytes(), into, c.fast) {
		c.recycle()
		return nil
	}
	c.fed += int64(c.buffer.Len())
	if err := failure.Catch(func() error { return c.decoder.Decode(into) }); err != nil {
		return durabletype.ErrBadValue.Withf("the value doesn't decode as %s: %v", reflect.TypeOf(into).Elem(), err)
	}
	if c.decoder.InputOffset() == c.fed-1 {
		if c.buffer.Len() == 1 {
			c.fed-- // The decoder never read the newline.
		}
		c.recycle()
	}
	return nil
}

// EncodeFailure never fails: it drops what it must so that the code survives.
func (p Coder) EncodeFailure(cause *durabletype.Error) store.Payload {
	clean := *cause
	clean.Message = strings.ToValidUTF8(clean.Message, "\uFFFD")
	if payload, err := p.Encode(clean); err == nil {
		return payload
	}
	clean.Details = nil
	if payload, err := p.Encode(clean); err == nil {
		return payload
	}
	bare, _ := json.Marshal(durabletype.Error{Code: clean.Code, Step: clean.Step})
	return store.Payload(bare)
}

// EncodeReply stores the answer to an update. If there is a problem, or that fails, it stores that error instead, and returns it too.
func (p Coder) EncodeReply(reply store.Reply, problem error) (store.Payload, error) {
	if problem == nil {
		var stored store.Payload
		if stored, problem = p.Encode(reply); problem == nil {
			return stored, nil
		}
	}
	return store.PlainValue(store.Reply{Failure: failure.Of(problem).Withf("the workflow's answer could not be stored")}).Value, problem
}

// Failure returns the error in a payload, or the reason why it can't be read.
func (p Coder) Failure(payload store.Payload) *durabletype.Error {
	if payload == "" {
		return nil
	}
	var cause durabletype.Error
	if err := p.Decode(payload, &cause); err != nil {
		return failure.Of(err)
	}
	return &cause
}

// Scratch returns a pointer of the same type to a fresh value, to try a decoding on.
func Scratch(pointer any) any { return reflect.New(reflect.TypeOf(pointer).Elem()).Interface() }

// Zero leaves what a pointer points to at its zero value, and reports whether it could have another.
// If that is a pointer, it gets a zero value to point to, since code rarely expects nil with no error.
func Zero(pointer any) bool {
	value := reflect.ValueOf(pointer).Elem()
	if value.Kind() == reflect.Pointer {
		value.Set(reflect.New(value.Type().Elem()))
	}
	return value.Type().Size() > 0
}

// Holds reports whether a payload is exactly what value would be stored as.
func (p Coder) Holds(payload store.Payload, value any) bool {
	stored, err := p.Plain(payload)
	again, _ := Coder{}.Encode(value)
	return err == nil && string(stored) == string(again)
}
