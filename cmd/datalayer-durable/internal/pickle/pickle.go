// Package pickle reads the plain data in a Python pickle of protocol 2 to 5. It calls nothing that a pickle names: an
// object reads as its attributes, and anything else that would have to be built reads as [Opaque].
package pickle

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
)

// Opaque stands for a value that only Python could build.
const Opaque = "<a Python object>"

const (
	maxDepth = 100
	// maxGrowth bounds the data as a multiple of the pickle, in which one value may be used any number of times.
	maxGrowth = 16
)

var errMalformed = errors.New("it is not a whole pickle")

// container is a list, a tuple or a set, or a dict whose items are its keys and values in turn.
type container struct {
	items  []any
	isDict bool
	// state is an object's.
	state    any
	isObject bool
}

type machine struct {
	input  []byte
	stack  []any
	marks  []int
	memo   map[uint64]any
	broken bool
}

// Read returns the value in the types that encoding/json writes: a tuple or a set is a list, and a key is a string.
func Read(pickled []byte) (any, error) {
	m := machine{input: pickled, memo: map[uint64]any{}}
	for {
		switch op := m.take(1); {
		case m.broken:
			return nil, errMalformed
		case op[0] == '.':
			value, budget := m.pop(), maxGrowth*len(pickled)
			if m.broken {
				return nil, errMalformed
			}
			return plain(value, 0, &budget)
		case !m.scalar(op[0]) && !m.structure(op[0]):
			return nil, fmt.Errorf("it has the pickle opcode %#x, which is not for plain data", op[0])
		}
	}
}

func (m *machine) take(n uint64) []byte {
	if n > uint64(len(m.input)) {
		m.broken = true
		return nil
	}
	taken := m.input[:n]
	m.input = m.input[n:]
	return taken
}

// number reads an unsigned little-endian number of up to eight bytes.
func (m *machine) number(width uint64) uint64 {
	var padded [8]byte
	copy(padded[:], m.take(width))
	return binary.LittleEndian.Uint64(padded[:])
}

func (m *machine) push(value any) { m.stack = append(m.stack, value) }

func (m *machine) popFrom(at int) []any {
	if at < 0 || at > len(m.stack) {
		m.broken = true
		return nil
	}
	items := slices.Clone(m.stack[at:])
	m.stack = m.stack[:at]
	return items
}

func (m *machine) popLast(n int) []any { return m.popFrom(len(m.stack) - n) }

func (m *machine) pop() any {
	value := m.top()
	m.popLast(1)
	return value
}

func (m *machine) top() any {
	if len(m.stack) == 0 {
		m.broken = true
		return nil
	}
	return m.stack[len(m.stack)-1]
}

func (m *machine) popMarked() []any {
	at := -1
	if last := len(m.marks) - 1; last >= 0 {
		at, m.marks = m.marks[last], m.marks[:last]
	}
	return m.popFrom(at)
}

// widths gives the size of the length or the index that follows an opcode.
var widths = map[byte]uint64{
	0x8c: 1, 'X': 4, 0x8d: 8, 'C': 1, 'B': 4, 0x8e: 8, 0x96: 8, 'K': 1, 'M': 2, 'q': 1, 'r': 4, 'h': 1, 'j': 4, 0x80: 1, 0x95: 8,
}

func (m *machine) scalar(op byte) (known bool) {
	switch op {
	case 'N': // NONE
		m.push(nil)
	case 0x88, 0x89: // NEWTRUE, NEWFALSE
		m.push(op == 0x88)
	case 'K', 'M': // BININT1, BININT2
		m.push(m.number(widths[op]))
	case 'J': // BININT
		m.push(int32(m.number(4))) //nolint:gosec // it is signed
	case 0x8a: // LONG1
		m.push(signed(m.take(m.number(1))))
	case 'G': // BINFLOAT
		var bits [8]byte
		copy(bits[:], m.take(8))
		if value := math.Float64frombits(binary.BigEndian.Uint64(bits[:])); math.IsNaN(value) || math.IsInf(value, 0) {
			m.push(Opaque)
		} else {
			m.push(value)
		}
	case 0x8c, 'X', 0x8d: // SHORT_BINUNICODE, BINUNICODE, BINUNICODE8
		m.push(string(m.take(m.number(widths[op]))))
	case 'C', 'B', 0x8e, 0x96: // bytes of each length, and BYTEARRAY8
		m.take(m.number(widths[op]))
		m.push(Opaque)
	case 'c': // GLOBAL: a module and a name, each on a line
		for range 2 {
			m.take(uint64(slices.Index(m.input, '\n') + 1)) //nolint:gosec // never negative
		}
		m.push(Opaque)
	case 0x80, 0x95: // PROTO, FRAME
		m.number(widths[op])
	default:
		return false
	}
	return true
}

func signed(littleEndian []byte) *big.Int {
	digits := slices.Clone(littleEndian)
	slices.Reverse(digits)
	value := new(big.Int).SetBytes(digits)
	if len(digits) > 0 && digits[0] >= 0x80 {
		value.Sub(value, new(big.Int).Lsh(big.NewInt(1), uint(8*len(digits))))
	}
	return value
}

func (m *machine) structure(op byte) (known bool) {
	switch op {
	case '(': // MARK
		m.marks = append(m.marks, len(m.stack))
	case ']', ')', 0x8f, '}': // an empty list, tuple, set or dict
		m.push(&container{isDict: op == '}'})
	case 0x85, 0x86, 0x87: // TUPLE1 to TUPLE3
		m.push(&container{items: m.popLast(int(op - 0x84))})
	case 't', 0x91: // TUPLE, FROZENSET
		m.push(&container{items: m.popMarked()})
	case 'a': // APPEND
		m.extend(m.popLast(1), false)
	case 's': // SETITEM
		m.extend(m.popLast(2), true)
	case 'e', 0x90, 'u': // APPENDS, ADDITEMS, SETITEMS
		m.extend(m.popMarked(), op == 'u')
	case 0x94: // MEMOIZE
		m.memo[uint64(len(m.memo))] = m.top()
	case 'q', 'r': // BINPUT, LONG_BINPUT
		m.memo[m.number(widths[op])] = m.top()
	case 'h', 'j': // BINGET, LONG_BINGET
		value, ok := m.memo[m.number(widths[op])]
		m.broken = m.broken || !ok
		m.push(value)
	case 0x93: // STACK_GLOBAL
		m.popLast(2)
		m.push(Opaque)
	case 'R', 0x81: // REDUCE, NEWOBJ: Python would make a call here
		m.popLast(2)
		m.push(&container{isObject: true})
	case 'b': // BUILD
		state := m.pop()
		m.topContainer().state = state
	default:
		return false
	}
	return true
}

func (m *machine) topContainer() *container {
	top, ok := m.top().(*container)
	if !ok {
		m.broken = true
		return &container{}
	}
	return top
}

func (m *machine) extend(items []any, pairs bool) {
	top := m.topContainer()
	top.items, top.isDict = append(top.items, items...), top.isDict || pairs
}

// size is about what a value takes as JSON, without the values that it holds.
func size(value any) int {
	const short = 4
	switch value := value.(type) {
	case string:
		return short + len(value)
	case *big.Int:
		return short + value.BitLen()/3
	case float64:
		return len("-1.2345678901234567e+100")
	case *container:
		if value.isObject && value.items == nil {
			return short + len(Opaque)
		}
		return short + len(value.items) // A long list is refused before it is copied.
	}
	return short
}

// plain also ends a value that holds itself.
func plain(value any, depth int, budget *int) (any, error) {
	if *budget -= size(value); *budget < 0 || depth > maxDepth {
		return nil, errors.New("its data is too large or too deeply nested")
	}
	c, ok := value.(*container)
	switch {
	case !ok:
		return value, nil
	case c.isObject && c.items == nil && c.state == nil:
		return Opaque, nil
	case c.isObject && c.items == nil:
		state, err := plain(c.state, depth+1, budget)
		if model, _ := state.(map[string]any); model["__dict__"] != nil { // as pydantic keeps a model's fields
			return model["__dict__"], nil
		}
		return state, err
	}
	items := make([]any, len(c.items))
	for i, item := range c.items {
		var err error
		if items[i], err = plain(item, depth+1, budget); err != nil {
			return nil, err
		}
	}
	if !c.isDict {
		return items, nil
	}
	dict := map[string]any{}
	for i := 1; i < len(items); i += 2 {
		key := Opaque // Printing a key that holds keys would copy the innermost once for each level.
		if _, nested := c.items[i-1].(*container); !nested {
			key = fmt.Sprint(items[i-1])
		}
		dict[key] = items[i]
	}
	return dict, nil
}
