package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/api/internal/jsonobject"
	"github.com/datalayer/datalayer-durable/api/internal/params"
	"github.com/datalayer/datalayer-durable/api/internal/transfer"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// body is the fields of a request's JSON object, by lower-case name, less those
// that are null. Reading a field removes it. The first fault is kept in err.
type body struct {
	fields map[string]json.RawMessage
	// missed is an optional field that was asked for and absent.
	missed string
	err    error
}

// body reads the request's body, whatever its Content-Type. One that is empty or null has no fields.
func (r *request) body() *body {
	text, err := r.received.Read(r.Response().Writer, r.Request(), MaxBody, r.timeout)
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return &body{err: wire.ErrTooLarge.Withf("the body is larger than the limit of %d bytes", MaxBody)}
	}
	if errors.Is(err, transfer.ErrNoRoom) {
		return &body{err: errNoRoom}
	}
	if err != nil {
		return &body{err: &wire.Refusal{Status: http.StatusBadRequest, Detail: "the body could not be read: " + err.Error()}}
	}
	fields, err := jsonobject.Parse(text, MaxDepth)
	return &body{fields: fields, err: err}
}

func (b *body) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

func (b *body) take(field string) json.RawMessage {
	value := b.fields[field]
	delete(b.fields, field)
	return value
}

// text returns a string field without its surrounding space, once check has passed it.
func (b *body) text(field string, check func(field, value string) error) string {
	return names.Tidy(b.written(field, check))
}

// written is text with the space kept.
func (b *body) written(field string, check func(field, value string) error) string {
	var value string
	raw := b.take(field)
	if raw != nil && json.Unmarshal(raw, &value) != nil {
		b.fail(wire.ErrInvalid.Withf("%s must be a string", field))
	}
	b.fail(check(field, names.Tidy(value)))
	return value
}

// uid returns the uid for a new run, as it was written.
func (b *body) uid(field string) string {
	raw := b.fields[field]
	uid := b.written(field, params.RequireNewUID)
	// Unpaired surrogates all decode as this character, so two uids would collide.
	sent := bytes.Count(raw, []byte("\uFFFD")) + bytes.Count(bytes.ToLower(raw), []byte(`\ufffd`))
	if strings.Count(uid, "\uFFFD") > sent {
		b.fail(wire.ErrInvalid.Withf("%s is not valid Unicode: %s", field, raw))
	}
	return uid
}

// list returns a field that is a list of names, or just one. It is nil only if the field is absent.
func (b *body) list(field string) (list []string) {
	raw := b.take(field)
	if one := ""; raw != nil && json.Unmarshal(raw, &one) == nil {
		return []string{one}
	}
	if raw != nil && json.Unmarshal(raw, &list) != nil {
		b.fail(wire.ErrInvalid.Withf("%s must be a list of strings", field))
	}
	return list
}

// number returns a field that is a whole number, or nil if it is absent.
func (b *body) number(field string, least int) *int {
	raw := b.take(field)
	if raw == nil {
		return nil
	}
	number, err := params.WholeNumber(field, string(raw), least)
	b.fail(err)
	return &number
}

// labels adds the field of that name to the labels of an origin.
func (b *body) labels(origin Origin) {
	labels, err := params.StartLabels(b.take("labels"))
	b.fail(err)
	maps.Copy(origin.Labels, labels)
}

// payload returns a field of any JSON, or absent if there is none.
func (b *body) payload(field, absent string) json.RawMessage {
	b.expect(field)
	value := b.take(field)
	if len(value) > MaxPayload {
		b.fail(wire.ErrTooLarge.Withf("%s is %d bytes of JSON; the limit is %d", field, len(value), MaxPayload))
	}
	return orJSON(value, absent)
}

// expect marks the optional field that carries the request's content. Clients send {} when they were given none.
func (b *body) expect(field string) {
	if value := b.fields[field]; value == nil || value[0] == '{' && len(bytes.TrimSpace(value[1:])) == 1 {
		b.missed = field
	}
}

// refuseUnknown is for a request in which any field that was ignored would change the outcome.
func (b *body) refuseUnknown(advice string) {
	if len(b.fields) > 0 {
		b.fail(wire.ErrInvalid.Withf("%s is not a field of this request; %s", slices.Min(slices.Collect(maps.Keys(b.fields))), advice))
	}
}

// done returns the first fault. Unknown fields are ignored, so that callers can
// be newer than the server, unless the content is missing: then one of them
// is probably the content misspelt, and ignoring it would lose it.
func (b *body) done() error {
	if b.missed != "" {
		b.refuseUnknown("does it belong in " + b.missed + "?")
	}
	return b.err
}
