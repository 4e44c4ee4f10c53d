package payload

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/internal/fastjson"
)

type (
	promoted struct {
		A int
		C string `json:"c"`
	}
	Exposed  struct{ B []int }
	embedder struct {
		promoted
		*Exposed
		Next *embedder
	}
	letter byte
)

var (
	leafTypes = []any{
		0, int8(0), uint(0), uint8(0), 0.0, float32(0), "", false, []byte{}, []letter{}, [2]byte{}, time.Time{}, time.Second, json.RawMessage{}, json.Number(""),
		big.Int{}, netip.Addr{}, lowered(""), stamped{}, embedder{}, map[int]string{}, map[lowered]int{}, []any{},
	}
	fieldTags = []string{"", "", "a", "A", "b,omitempty", "a_b", "k,omitzero", "-", "-,", ",string", ",inline", ",embed", "'a'", "a,case:strict", "b,format:hex", "é"}
	keys      = []string{"a", "A", "b", "B", "c", "a_b", "ab", "A-B", "k", "K", "\u212a", "Next", "F0", "f1", "-", "", "1", "é", "'a'"}
	leaves    = []string{
		"null", "true", "0", "-0", "1", "-1", "255", "256", "1.0", "1e2", "1.5", "1e400", "1e-400", "3.4028236e38", "18446744073709551615", "9223372036854775808", "[]", "{}",
		`""`, `"1"`, `"null"`, `"Text"`, `"AQI="`, `"AQ\nI="`, `"AQI"`, `"\ud800"`, "\"\xff\"", `"\u0000"`, `"::1"`, `"1s"`, `"2030-01-02T03:04:05.5+01:00"`, `"2030-01-02T3:04:05,5Z"`,
	}
)

func anyType(r *rand.Rand, depth int) reflect.Type {
	if depth == 0 || r.IntN(4) == 0 {
		return reflect.TypeOf(pick(r, leafTypes...))
	}
	switch inner := anyType(r, depth-1); r.IntN(7) {
	case 0:
		return reflect.PointerTo(inner)
	case 1:
		return reflect.SliceOf(inner)
	case 2:
		return reflect.ArrayOf(2, inner)
	case 3:
		return reflect.MapOf(reflect.TypeFor[string](), inner)
	}
	fields := make([]reflect.StructField, 1+r.IntN(3))
	for i := range fields {
		fields[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: anyType(r, depth-1), Tag: reflect.StructTag(fmt.Sprintf("json:%q", pick(r, fieldTags...)))}
	}
	return reflect.StructOf(fields)
}

// textFor writes JSON of about a type's shape, with keys that repeat, and that differ from its own in case.
func textFor(r *rand.Rand, t reflect.Type) string {
	var parts []string
	switch kind := t.Kind(); {
	case r.IntN(12) == 0 || codingOf(t).unmarshals:
	case kind == reflect.Pointer:
		return textFor(r, t.Elem())
	case kind == reflect.Slice || kind == reflect.Array:
		for range r.IntN(4) {
			parts = append(parts, textFor(r, t.Elem()))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case kind == reflect.Map || kind == reflect.Struct:
		for range r.IntN(4) {
			key, inner := pick(r, keys...), reflect.TypeFor[int]()
			if kind == reflect.Map {
				inner = t.Elem()
			} else if stored := membersOf(t).Stored; len(stored) > 0 {
				field := pick(r, stored...)
				key, inner = pick(r, key, field.Key, field.Key), field.Type
			}
			parts = append(parts, `"`+key+`":`+textFor(r, inner))
		}
		return "{" + strings.Join(parts, ",") + "}"
	}
	text := pick(r, leaves...)
	for tries := r.IntN(20); tries > 0 && json.Unmarshal([]byte(text), reflect.New(t).Interface()) != nil; tries-- {
		text = pick(r, leaves...)
	}
	return text
}

// readBoth requires that whatever the faster decoder accepts, encoding/json reads as the same value.
func readBoth(t *testing.T, typ reflect.Type, text []byte, strict bool) (fast bool) {
	options, got, want := fastjson.AsEncodingJSON, reflect.New(typ).Interface(), reflect.New(typ).Interface()
	text = append(bytes.Repeat([]byte(" "), fastFrom), text...)
	reference := json.NewDecoder(bytes.NewReader(text))
	if reference.UseNumber(); strict {
		options = strictFastOptions
		reference.DisallowUnknownFields()
	}
	if fast = unmarshalFast(text, got, options); fast {
		require.NoError(t, reference.Decode(want), "%s from %s", typ, text)
	}
	require.True(t, reflect.DeepEqual(want, got), "%s from %s: %#v is not %#v", typ, text, got, want)
	return fast
}

func TestTheFasterDecoderReadsWhatEncodingJSONReads(t *testing.T) {
	const cases = 10_000
	r, fast := rand.New(rand.NewPCG(1, 1)), 0
	for range cases / 10 {
		typ := anyType(r, 3)
		for range 10 {
			if readBoth(t, typ, []byte(textFor(r, typ)), r.IntN(2) == 0) {
				fast++
			}
		}
	}
	assert.Greater(t, fast, cases/4)
}

func FuzzTheFasterDecoderReadsWhatEncodingJSONReads(f *testing.F) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		f.Add(seed, []byte(textFor(r, anyType(r, 3))), seed%2 == 0)
	}
	f.Fuzz(func(t *testing.T, seed uint64, text []byte, strict bool) {
		readBoth(t, anyType(rand.New(rand.NewPCG(seed, 0)), 3), text, strict)
	})
}
