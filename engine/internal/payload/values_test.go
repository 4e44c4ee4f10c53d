package payload

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

type (
	money struct{ cents int }
	tree  struct{ Children []tree }
	Left  struct{ ID int }
	Right struct{ ID int }
	base  struct{ Name string }
	Event struct {
		time.Time
		Name string
	}
	conflict struct {
		Left
		Right
	}
	// writeOnly can be marshalled, and has nowhere to put what it reads.
	writeOnly struct{ cents int }
	// renaming writes a key that it doesn't read.
	renaming struct{ Cents int }
	// list needs no unmarshaller.
	list []int
	// Reader has an unmarshaller and no marshaller.
	Reader struct{ N int }
	// stamped embeds a marshaller, and overrides it.
	stamped struct {
		time.Time
		Name string
	}
	parity  int
	lowered string
	binary  struct{ text string }
	endless struct {
		Next *endless `json:",omitzero"`
		Any  any
	}
)

func (w writeOnly) MarshalJSON() ([]byte, error) { return json.Marshal(w.cents) }
func (r renaming) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, `{"amount":%d}`, r.Cents), nil
}
func (l list) MarshalJSON() ([]byte, error)     { return json.Marshal(append([]int{}, l...)) }
func (r *Reader) UnmarshalJSON(b []byte) error  { return json.Unmarshal(b, &struct{ N *int }{&r.N}) }
func (s stamped) MarshalJSON() ([]byte, error)  { return json.Marshal([]any{s.Time, s.Name}) }
func (s *stamped) UnmarshalJSON(b []byte) error { return json.Unmarshal(b, &[]any{&s.Time, &s.Name}) }
func (p parity) MarshalText() ([]byte, error)   { return fmt.Append(nil, int(p%2)), nil }
func (l *lowered) UnmarshalText(b []byte) error { *l = lowered(strings.ToLower(string(b))); return nil }
func (b binary) MarshalText() ([]byte, error)   { return []byte(b.text), nil }
func (b *binary) UnmarshalText(t []byte) error  { b.text = string(t); return nil }
func (*endless) IsZero() bool                   { return true }

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

func TestCheckTypeRefusesAStructThatStoresNothing(t *testing.T) {
	for path, value := range map[string]any{
		"value has type payload.money":              money{},
		"value.Prices[*][*] has type payload.money": struct{ Prices map[string][]*money }{},
		"value has type struct { payload.money }":   struct{ money }{},
		"value has type payload.writeOnly":          writeOnly{},
	} {
		err := CheckType(reflect.TypeOf(value))
		require.ErrorIs(t, err, durabletype.ErrBadValue)
		require.ErrorContains(t, err, path+", whose fields are all unexported; export them")
	}
}

func TestEncodeRefusesWhatWouldNotComeBack(t *testing.T) {
	var deep tree
	for range maxNesting/2 + 1 {
		deep = tree{[]tree{deep}}
	}
	cycle := &endless{}
	cycle.Next = cycle
	for _, test := range []struct {
		value any
		want  string
	}{
		{money{1}, "all unexported"},
		{map[string]any{"secret": []any{money{1}}}, "value[*][*] has type payload.money"},
		{[]any{errors.New("lost")}, "errors.errorString"},
		{struct{ Err error }{durabletype.ErrFailed}, "value.Err has the interface type error"},
		{map[string]big.Int{"a": *big.NewInt(7)}, "use *big.Int"},
		{[]any{*big.NewInt(7)}, "use *big.Int"},
		{renaming{1}, "matching unmarshaller"},
		{Event{noon, "launch"}, "value.Name is left out"},
		{[]any{&Event{noon, "launch"}}, "value[*].Name is left out"},
		{struct{ Event }{Event{noon, "launch"}}, "value.Name is left out"},
		{struct {
			time.Time
			base
		}{noon, base{"launch"}}, "value.Name is left out"},
		{struct {
			Reader
			Name string
		}{Name: "launch"}, "doesn't decode what it encodes"},
		{struct {
			time.Time
			*big.Int
			Name string
		}{Time: noon}, "value.Time is embedded"},
		{conflict{Right: Right{1}}, `also named "ID"`},
		{struct {
			Left
			ID string
		}{Left: Left{1}}, `also named "ID"`},
		{struct{ *base }{&base{"launch"}}, "embed it by value"},
		{[]any{map[parity]int{1: 1, 3: 3}}, "keys of type payload.parity"},
		{map[lowered]int{"A": 1}, "keys of type payload.lowered"},
		{binary{"\xff"}, "not UTF-8"},
		{deep, "nested more than"},
		{cycle, "nested more than"},
	} {
		t.Run(test.want, func(t *testing.T) {
			_, err := Coder{}.Encode(test.value)
			require.ErrorIs(t, err, durabletype.ErrBadValue)
			require.ErrorContains(t, err, test.want)
			require.NotContains(t, err.Error(), "secret")
		})
	}
}

func TestValuesComeBack(t *testing.T) {
	seven := *big.NewInt(7)
	for _, value := range []any{
		struct{}{}, noon, json.RawMessage(`{"a":1}`), tree{[]tree{{}}}, list{1}, Reader{1},
		seven, struct{ N [1]big.Int }{[1]big.Int{seven}}, map[string]*big.Int{"a": &seven}, map[string]big.Int{},
		&struct{ sync.Mutex }{}, &struct{ Lock sync.RWMutex }{}, struct{ _ int }{},
		struct {
			Price money `json:"-"`
		}{},
		struct {
			Name  string
			cache money
		}{Name: "launch"},
		struct{ Err error }{}, struct{ time.Time }{noon}, Event{Time: noon}, stamped{noon, "launch"},
		conflict{}, struct{ *base }{}, map[netip.Addr]int{netip.IPv6Loopback(): 1}, map[lowered]int{"a": 1},
	} {
		t.Run(fmt.Sprintf("%T", value), func(t *testing.T) {
			require.NoError(t, CheckType(reflect.TypeOf(value)))
			stored, err := Coder{}.Encode(value)
			require.NoError(t, err)
			got := reflect.New(reflect.TypeOf(value))
			require.NoError(t, Coder{}.Decode(stored, got.Interface()))
			require.Equal(t, value, got.Elem().Interface())
		})
	}
}

func TestAValueInAnInterfaceNeedsNoUnmarshaller(t *testing.T) {
	stored, err := Coder{}.Encode([]any{nil, Left{1}, writeOnly{2}, renaming{3}, struct{ *base }{&base{"a"}}, map[parity]int{3: 4}})
	require.NoError(t, err)
	require.EqualValues(t, `[null,{"ID":1},2,{"amount":3},{"Name":"a"},{"1":4}]`, stored)
}
