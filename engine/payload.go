package engine

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"reflect"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Payload is a value as stored: JSON text, or a mark and the base64 of what a [Codec] made of it.
// The empty Payload is no value.
type Payload string

// No JSON starts with this, so a codec can be introduced over existing data.
const codecMark = "~"

// payloads is the one door between Go values and the store.
type payloads struct{ codec durabletype.Codec }

// coder is reused because making one costs more than coding a small value does.
type coder struct {
	buffer  bytes.Buffer
	encoder *json.Encoder
	decoder *json.Decoder
	// fed counts the bytes given to decoder.
	fed int64
}

var coders = sync.Pool{New: func() any {
	c := &coder{}
	c.encoder, c.decoder = json.NewEncoder(&c.buffer), json.NewDecoder(&c.buffer)
	c.encoder.SetEscapeHTML(false)
	c.decoder.UseNumber()
	return c
}}

func (c *coder) recycle() {
	const maxKept = 64 << 10
	if c.buffer.Cap() <= maxKept {
		c.buffer.Reset()
		coders.Put(c)
	}
}

func (p payloads) encode(value any) (Payload, error) {
	c := coders.Get().(*coder)
	defer c.recycle()
	if err := shielded(func() error { return c.encoder.Encode(value) }); err != nil {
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
	if p.codec == nil {
		return Payload(text), nil
	}
	var stored []byte
	if err := shielded(func() (err error) { stored, err = p.codec.Encode(text); return err }); err != nil {
		return "", durabletype.ErrBadValue.Withf("the codec refused the value: %v", err)
	}
	return Payload(codecMark + base64.StdEncoding.EncodeToString(stored)), nil
}

// plain returns the JSON in a payload.
func (p payloads) plain(payload Payload) (json.RawMessage, error) {
	if payload == "" {
		return nil, nil
	}
	encoded, marked := strings.CutPrefix(string(payload), codecMark)
	if !marked {
		return json.RawMessage(payload), nil
	}
	if p.codec == nil {
		return nil, durabletype.ErrBadValue.Withf("the value was stored through a codec, and this client has none")
	}
	stored, err := base64.StdEncoding.DecodeString(encoded)
	if err == nil {
		err = shielded(func() (err error) { stored, err = p.codec.Decode(stored); return err })
	}
	if err != nil {
		return nil, durabletype.ErrBadValue.Withf("the codec can't open the value: %v", err)
	}
	return stored, nil
}

func (p payloads) decode(payload Payload, into any) error {
	if into != nil {
		reflect.ValueOf(into).Elem().SetZero() // JSON would merge with what is there.
	}
	if into != nil && !strings.HasPrefix(string(payload), codecMark) {
		return Unmarshal(string(payload), into)
	}
	text, err := p.plain(payload)
	if err != nil || into == nil {
		return err
	}
	return Unmarshal(text, into)
}

// Unmarshal decodes JSON as every payload is decoded: a number in an interface keeps all its digits.
func Unmarshal[Text ~string | ~[]byte](text Text, into any) error {
	c := coders.Get().(*coder)
	// The newline tells the decoder where a number ends.
	c.buffer.Write(append(append(c.buffer.AvailableBuffer(), text...), '\n'))
	c.fed += int64(c.buffer.Len())
	if err := shielded(func() error { return c.decoder.Decode(into) }); err != nil {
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

// encodeFailure never fails: it drops what it must so that the code survives.
func (p payloads) encodeFailure(failure *durabletype.Error) Payload {
	clean := *failure
	clean.Message = strings.ToValidUTF8(clean.Message, "\uFFFD")
	if payload, err := p.encode(clean); err == nil {
		return payload
	}
	clean.Details = nil
	if payload, err := p.encode(clean); err == nil {
		return payload
	}
	bare, _ := json.Marshal(durabletype.Error{Code: clean.Code, Step: clean.Step})
	return Payload(bare)
}

// failure returns the error in a payload, or the reason why it can't be read.
func (p payloads) failure(payload Payload) *durabletype.Error {
	if payload == "" {
		return nil
	}
	var failure durabletype.Error
	if err := p.decode(payload, &failure); err != nil {
		return failureOf(err)
	}
	return &failure
}

func holdsBrokenText(value reflect.Value, depth int) bool {
	const maxDepth = 1000 // A type with its own MarshalJSON may hold a cycle.
	broken := func(inner reflect.Value) bool { return depth < maxDepth && holdsBrokenText(inner, depth+1) }
	switch value.Kind() {
	case reflect.String:
		return !utf8.ValidString(value.String())
	case reflect.Pointer, reflect.Interface:
		return broken(value.Elem())
	case reflect.Slice, reflect.Array, reflect.Map:
		if value.Kind() != reflect.Map && value.Type().Elem().Kind() == reflect.Uint8 {
			return false
		}
		for key, element := range value.Seq2() {
			if broken(key) || broken(element) {
				return true
			}
		}
	case reflect.Struct:
		for field, inner := range value.Fields() {
			if (field.IsExported() || field.Anonymous) && field.Tag.Get("json") != "-" && broken(inner) {
				return true
			}
		}
	}
	return false
}

// scratch returns a pointer of the same type to a fresh value, to try a decoding on.
func scratch(pointer any) any { return reflect.New(reflect.TypeOf(pointer).Elem()).Interface() }
