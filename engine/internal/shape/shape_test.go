package shape

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type (
	chain struct {
		ID   int8 `json:"id"`
		Next *chain
	}
	loop *loop
)

func TestShapesKeepTheirText(t *testing.T) {
	for _, test := range []struct {
		value any
		want  string
	}{
		{new(any), ""},
		{time.Time{}, ""},
		{loop(nil), ""},
		{&chain{}, `{"id"i8"Next"^0}`},
		{map[uint16][2][]float32{}, "mu16a2lf32"},
		{struct {
			A bool
			B int `json:",string"`
			C []byte
			D json.Number
			E error
			F any
		}{}, `{"A"b"B"s"C"yu8"D"n"E"!"F"*}`},
	} {
		require.Equal(t, test.want, Of(reflect.TypeOf(test.value)))
	}
}

func TestALargeShapeGetsCoarser(t *testing.T) {
	var fields []reflect.StructField
	for i := range 100 {
		fields = append(fields, reflect.StructField{Name: fmt.Sprint("Field", i), Type: reflect.TypeFor[int]()})
	}
	outer := reflect.StructOf([]reflect.StructField{{Name: "Wide", Type: reflect.StructOf(fields)}})
	require.Equal(t, `{"Wide"ms*}`, Of(outer))
	require.Error(t, For(outer).Check([]byte(`{"Wide":{"Field1":true}}`)))
}

func TestCheckSaysWhatIsWrong(t *testing.T) {
	for _, test := range [][3]string{
		{"b", `{`, "value is not valid JSON"},
		{"b", `"yes"`, "value is a string, but must be a boolean"},
		{"s", `1`, "value is a number, but must be a string"},
		{"n", `true`, "value is a boolean, but must be a number"},
		{"!", `{}`, "value is an object, but must be null"},
		{"ls", `{}`, "value is an object, but must be an array"},
		{"{}", `[]`, "value is an array, but must be an object"},
		{"f32", `1e40`, "value is a number, but must be a number that fits a float32"},
		{"yu8", `"?"`, "value is a string, but must be bytes in base64"},
		{"a1*", `[1,2]`, "value has more items than the 1 that its type holds"},
		{"mu8*", `{"-1":0}`, "value has a key that is not a whole number that fits a uint8"},
		{`{"id"i8"Next"^0}`, `{"next":{"id":128}}`, "value.Next.id is a number, but must be a whole number that fits an int8"},
		{`l{"id"s}`, `[null,{"di":""}]`, `value[1] has the key "di", which its type lacks, and lacks the field "id": one may be renamed or misspelt`},
	} {
		require.EqualError(t, Check(test[0], []byte(test[1])), test[2])
	}
}

func TestADeepPathIsShortened(t *testing.T) {
	err := Check("l^0", []byte(strings.Repeat("[", 9000)+"1"+strings.Repeat("]", 9000)))
	require.Less(t, len(err.Error()), 200)
}

func TestAnUnparsableShapeAccepts(t *testing.T) {
	for _, shape := range []string{"", "?", "bb", "i7", "l", "l^1", `{"a"b`, `{"a`, "mi7b", strings.Repeat("l", maxWholeText) + "b"} {
		require.NoError(t, Check(shape, []byte(`"text"`)), shape)
	}
}

func FuzzAnyShapeAcceptsNullAndNeverPanics(f *testing.F) {
	f.Add(`{"id"i8"Next"^0}`, `{"Next":{"id":1,"x":[]}}`)
	f.Add("mu16a2yf32", `{"1":["AQ==",[1]]}`)
	f.Fuzz(func(t *testing.T, shape, text string) {
		_ = Check(shape, []byte(text))
		require.NoError(t, Check(shape, []byte("null")))
		if root := parse(shape); root != nil && root.kind != kindAny {
			require.NotNil(t, parse(format(root, maxText)))
		}
	})
}

func TestMembersAreTheKeysThatJSONWrites(t *testing.T) {
	type (
		Deep   struct{ X int }
		Shared struct {
			Deep
			Y int
		}
		Left struct {
			Shared
			Tie, Won, Shadowed int
		}
		right struct {
			Shared
			Tie    int
			Winner int `json:"Won"`
		}
		Outer struct {
			*Outer
			Left
			right
			Deep     `json:"named"`
			Shadowed int
			Skipped  int `json:"-"`
			Invalid  int `json:"a€"`
		}
	)
	text, err := json.Marshal(Outer{right: right{Winner: 1}})
	require.NoError(t, err)
	var written map[string]any
	require.NoError(t, json.Unmarshal(text, &written))
	require.ElementsMatch(t, slices.Collect(maps.Keys(written)), For(reflect.TypeFor[Outer]()).root.names)
}
