package api

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
)

// fullFilter has every field set, so these tests cover a new one with no edit.
func fullFilter(t *testing.T) (filter wire.Filter) {
	for name, field := range filter.Params() {
		switch field := field.(type) {
		case *string:
			*field = "some " + name
		case *bool:
			*field = true
		case *int:
			*field = 7
		case *[]wire.Status:
			*field = []wire.Status{wire.Failed, wire.Queued}
		case *[]string:
			*field = []string{"a:b:c", "d:e"}
		case *wire.Time:
			*field = wire.At(time.Date(2020+len(name), 1, 2, 3, 4, 5, 6, time.UTC))
		default:
			require.Failf(t, "no value for a filter", "%s is a %T", name, field)
		}
	}
	return filter
}

func TestEveryFilterGoesFromTheClientToTheLibrary(t *testing.T) {
	t.Parallel()
	sent := fullFilter(t)
	received, err := wire.Filter{}, error(nil)
	for name, field := range received.Params() {
		err = errors.Join(err, (&request{query: sent.Query()}).read(name, field))
	}
	require.NoError(t, err)
	assert.Equal(t, sent, received)

	assert.Equal(t, sent, wire.FilterOf(sent.Library()))

	values := func(filter any) (texts []string) {
		for _, value := range reflect.ValueOf(filter).Fields() {
			if bound, ok := value.Interface().(wire.Time); ok {
				value = reflect.ValueOf(bound.Time)
			}
			texts = append(texts, strings.TrimPrefix(fmt.Sprint(value), "map"))
		}
		return texts
	}
	assert.ElementsMatch(t, values(sent), values(received.Library()))
}

func TestEveryFilterIsInTheOpenAPIDocument(t *testing.T) {
	t.Parallel()
	document, err := openapi3.NewLoader().LoadFromData(openAPISource)
	require.NoError(t, err)
	var documented []string
	for _, parameter := range document.Paths.Find("/v1/workflows").Get.Parameters {
		documented = append(documented, parameter.Value.Name)
	}
	assert.ElementsMatch(t, slices.Collect(maps.Keys(fullFilter(t).Query())), documented)
}

func TestABooleanParameterIsTrueOrFalse(t *testing.T) {
	t.Parallel()
	read := func(text string) (flag bool, err error) {
		err = (&request{query: url.Values{"flag": {text}}}).read("flag", &flag)
		return flag, err
	}
	for text, want := range map[string]bool{"true": true, "True": true, "1": true, "false": false, "": false} {
		flag, err := read(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, flag, text)
	}
	_, err := read("perhaps")
	assert.ErrorIs(t, err, wire.ErrInvalid)
}
