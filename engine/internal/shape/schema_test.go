package shape

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type folder struct {
	Name     string `json:"name"`
	Size     uint8  `json:"size"`
	Offset   int16
	Ratio    float64
	Data     []byte
	Corner   [2]bool
	Tags     map[string]string
	Extra    any
	Children []folder `json:"a/b c"`
}

func TestASchemaAndItsShapeAgreeOnWhatFits(t *testing.T) {
	t.Parallel()
	text := Whole(reflect.TypeFor[[]folder]())
	var schema jsonschema.Schema
	require.NoError(t, json.Unmarshal(Schema(text), &schema))
	resolved, err := schema.Resolve(nil)
	require.NoError(t, err)
	for value, fits := range map[string]bool{
		`{}`: true, `{"name": "a", "size": 255, "Offset": -32768, "Ratio": 0.5, "Data": "AA==", "Corner": [true, false], "Tags": {"a": "b"}, "Extra": [1]}`: true,
		`{"a/b c": [{"a/b c": [{"size": 1}]}]}`: true, `{"a/b c": [{"a/b c": [{"size": 256}]}]}`: false,
		`{"name": 1}`: false, `{"size": -1}`: false, `{"Offset": 1.5}`: false, `{"Corner": [true, true, true]}`: false, `{"Tags": {"a": 1}}`: false, `[]`: false,
	} {
		var instance any
		require.NoError(t, json.Unmarshal([]byte("["+value+"]"), &instance))
		assert.Equal(t, fits, resolved.Validate(instance) == nil, value)
		assert.Equal(t, fits, Check(text, []byte("["+value+"]")) == nil, value)
	}
	assert.JSONEq(t, `{}`, string(Schema("")))
}

func TestAWideTypeIsPublishedWhole(t *testing.T) {
	t.Parallel()
	var fields []reflect.StructField
	for i := range 200 {
		fields = append(fields, reflect.StructField{Name: fmt.Sprint("Field", i), Type: reflect.TypeFor[int]()})
	}
	assert.ErrorContains(t, Check(Whole(reflect.StructOf(fields)), []byte(`{"Field199": "text"}`)), "Field199")
}
