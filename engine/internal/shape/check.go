package shape

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
)

// Check says why text would not decode as the type that has this shape, or would lose data if it did.
// A shape that can't be parsed, as a later version's might be, accepts anything.
func Check(shape string, text []byte) error {
	root := parse(shape)
	if root == nil {
		return nil
	}
	return (&Type{root: root}).Check(text)
}

// Check says why text would not decode as t, or would lose data if it did. The error holds no value from text.
func (t *Type) Check(text []byte) error {
	// After this no token can fail to be read, and the depth is bounded.
	var valid json.RawMessage
	if json.NewDecoder(bytes.NewReader(text)).Decode(&valid) != nil {
		return Problemf("is not valid JSON")
	}
	c := checker{json.NewDecoder(bytes.NewReader(valid))}
	c.UseNumber()
	if problem := c.value(t.root); problem != nil {
		return problem
	}
	return nil
}

type checker struct{ *json.Decoder }

func (c checker) next() json.Token {
	token, _ := c.Token()
	return token
}

func (c checker) skip() { _ = c.Decode(new(json.RawMessage)) }

func (c checker) value(n *node) *Problem {
	if n.kind == kindAny {
		c.skip()
		return nil
	}
	var found string
	var fits bool
	switch token := c.next().(type) {
	case nil:
		return nil
	case bool:
		found, fits = "a boolean", n.kind == kindBool
	case json.Number:
		found, fits = "a number", n.holdsNumber(string(token))
	case string:
		found, fits = "a string", n.kind == kindString || n.kind == kindNumber
		if n.kind == kindBytes {
			_, err := base64.StdEncoding.DecodeString(token)
			fits = err == nil
		}
	case json.Delim:
		switch {
		case token == '{' && n.kind == kindStruct:
			return c.fields(n)
		case token == '{' && n.kind == kindMap:
			return c.entries(n)
		case token == '{':
			found = "an object"
		case n.kind == kindSlice || n.kind == kindBytes || n.kind == kindArray:
			return c.items(n)
		default:
			found = "an array"
		}
	}
	if fits {
		return nil
	}
	return Problemf("is %s, but must be %s", found, n.describe())
}

func (c checker) items(n *node) *Problem {
	for i := 0; c.More(); i++ {
		if n.kind == kindArray && i == n.size {
			return Problemf("has more items than the %d that its type holds", n.size)
		}
		if problem := c.value(n.elem); problem != nil {
			return problem.Within(fmt.Sprintf("[%d]", i))
		}
	}
	c.next()
	return nil
}

func (c checker) entries(n *node) *Problem {
	for c.More() {
		if key := c.next().(string); n.key.kind != kindString && !n.key.holdsNumber(key) {
			return Problemf("has a key that is not %s", n.key.describe())
		}
		if problem := c.value(n.elem); problem != nil {
			return problem.Within(AnyElement)
		}
	}
	c.next()
	return nil
}

func (c checker) fields(n *node) *Problem {
	var unknown *string
	present := map[string]bool{}
	for c.More() {
		key := c.next().(string)
		name, known := n.fieldFor(key)
		if !known {
			unknown = &key
			c.skip()
			continue
		}
		present[name] = true
		if problem := c.value(n.fields[name]); problem != nil {
			return problem.Within("." + name)
		}
	}
	c.next()
	if unknown == nil {
		return nil
	}
	for _, name := range n.names {
		if !present[name] {
			return Problemf("has the key %.64q, which its type lacks, and lacks the field %q: one may be renamed or misspelt", *unknown, name)
		}
	}
	return nil
}

func (n *node) holdsNumber(text string) bool {
	var err error
	switch n.kind {
	case kindInt:
		_, err = strconv.ParseInt(text, 10, n.size)
	case kindUint:
		_, err = strconv.ParseUint(text, 10, n.size)
	case kindFloat:
		_, err = strconv.ParseFloat(text, n.size)
	default:
		return n.kind == kindNumber
	}
	return err == nil
}

func (n *node) describe() string {
	switch n.kind {
	case kindBool:
		return "a boolean"
	case kindString:
		return "a string"
	case kindNumber:
		return "a number"
	case kindInt:
		return fmt.Sprintf("a whole number that fits an int%d", n.size)
	case kindUint:
		return fmt.Sprintf("a whole number that fits a uint%d", n.size)
	case kindFloat:
		return fmt.Sprintf("a number that fits a float%d", n.size)
	case kindBytes:
		return "bytes in base64"
	case kindSlice, kindArray:
		return "an array"
	case kindMap, kindStruct:
		return "an object"
	}
	return "null"
}
