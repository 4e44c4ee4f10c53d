package payload

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/shape"
	"github.com/datalayer/datalayer-durable/engine/store"
)

func TestDecodeCheckedDoubtsOnlyWhatMayHaveLostData(t *testing.T) {
	type price struct {
		Amount   int
		Currency string
	}
	type cart struct {
		Prices map[string][]price
		Pair   *[2]int
	}
	for text, want := range map[string]string{
		`{"Prices":{"secret":[{"Cents":7,"Currency":"secret"}]}}`: `value.Prices[*][0] has the key "Cents", which its type lacks, and lacks the field "Amount": one may be renamed or misspelt`,
		`{"Pair":[1,2,3]}`:                     "value.Pair has more items than the 2 that its type holds",
		`{"Pair":[1]}`:                         "",
		`{"Old":1,"pair":[1,2],"PRICES":{}}`:   "",
		`{"Prices":{"a":[{"amount":7},null]}}`: "",
	} {
		var plain cart
		checked := cart{Pair: &[2]int{8, 9}}
		require.NoError(t, Coder{}.Decode(store.Payload(text), &plain))
		doubt, err := Coder{}.DecodeChecked(store.Payload(text), &checked)
		require.NoError(t, err)
		require.Equal(t, plain, checked)
		if want == "" {
			require.NoError(t, doubt, text)
		} else {
			require.EqualError(t, doubt, want)
		}
	}
}

func TestAnUnknownKeyHidesNoError(t *testing.T) {
	_, err := Coder{}.DecodeChecked(`{"Old":1,"ID":"one"}`, &Left{})
	require.ErrorIs(t, err, durabletype.ErrBadValue)
	require.ErrorContains(t, err, "cannot unmarshal string")
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomType(r *rand.Rand, depth int) reflect.Type {
	if depth == 0 {
		return reflect.TypeOf(pick[any](r, true, "", int8(0), uint16(0), 0, float32(0), []byte{}, json.Number(""),
			new(any), new(error), json.RawMessage{}, lowered(""), tree{}, conflict{}, struct{ *Left }{}))
	}
	inner := func() reflect.Type { return randomType(r, r.IntN(depth)) }
	switch r.IntN(7) {
	case 0:
		return reflect.PointerTo(inner())
	case 1:
		return reflect.SliceOf(inner())
	case 2:
		return reflect.ArrayOf(r.IntN(3), inner())
	case 3:
		return reflect.MapOf(reflect.TypeOf(pick[any](r, "", uint8(0), lowered(""))), inner())
	}
	var fields []reflect.StructField
	for _, name := range []string{"A", "K", "ID"}[:r.IntN(4)] {
		tag := pick(r, "", "", "", "a", "A", "-", ",string", "k,omitempty", strings.Repeat("long", 70))
		fields = append(fields, reflect.StructField{Name: name, Type: inner(), Tag: reflect.StructTag(`json:"` + tag + `"`)})
	}
	return reflect.StructOf(fields)
}

func randomJSON(r *rand.Rand, depth int) string {
	if depth == 0 {
		return pick(r, "null", "true", "1", "-1", "300", "1.5", "1e40", `"1"`, `"AQ=="`, `"\"a\""`)
	}
	isObject := r.IntN(3) > 0
	parts := make([]string, r.IntN(4))
	for i := range parts {
		parts[i] = randomJSON(r, r.IntN(depth))
		if isObject {
			parts[i] = `"` + pick(r, "A", "a", "K", `\u212a`, "id", "1", "300", "Children") + `":` + parts[i]
		}
	}
	if isObject {
		return "{" + strings.Join(parts, ",") + "}"
	}
	return "[" + strings.Join(parts, ",") + "]"
}

func TestAShapeAgreesWithTheDecoder(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var accepted, doubted, failed, caught int
	for range 2000 {
		goType := randomType(r, r.IntN(4))
		for range 50 {
			text := []byte(randomJSON(r, r.IntN(4)))
			plain, checked := reflect.New(goType).Interface(), reflect.New(goType).Interface()
			doubt, err := UnmarshalChecked(text, checked)
			require.Equal(t, Unmarshal(text, plain), err)
			refused := shape.Check(shape.Of(goType), text)
			switch {
			case err != nil:
				failed++
				if refused != nil {
					caught++
				}
			case doubt != nil:
				doubted++
				require.NotContains(t, doubt.Error(), "must be", "%s into %s", text, goType)
				require.Equal(t, plain, checked)
			default:
				accepted++
				require.NoError(t, refused, "%s into %s", text, goType)
				require.Equal(t, plain, checked)
			}
		}
	}
	require.Greater(t, min(accepted, doubted), 1000)
	require.Greater(t, caught, failed*9/10, "only unmarshallers, quoted values and coarse shapes escape the check")
}
