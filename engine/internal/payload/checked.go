package payload

import (
	"reflect"

	"github.com/datalayer/datalayer-durable/engine/internal/shape"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// DecodeChecked decodes as Decode does. It returns a doubt if the value decoded but may have lost data:
// an object has a key that its type lacks and lacks a field that its type has, or an array is too long.
func (p Coder) DecodeChecked(payload store.Payload, into any) (doubt, err error) {
	text, err := p.open(payload, into)
	if err != nil || into == nil {
		return nil, err
	}
	return UnmarshalChecked(text, into)
}

// UnmarshalChecked decodes as Unmarshal does, and doubts as DecodeChecked does.
func UnmarshalChecked[Text ~string | ~[]byte](text Text, into any) (doubt, err error) {
	strictErr := unmarshal(strictScratchpads, text, into)
	if strictErr != nil {
		// An unknown key doesn't stop the decoder, so into is filled, but it hides any later error.
		if err := Unmarshal(text, Scratch(into)); err != nil {
			return nil, err
		}
	}
	if wanted := shape.For(reflect.TypeOf(into)); strictErr != nil || wanted.HasArray {
		return wanted.Check([]byte(text)), nil
	}
	return nil, nil
}
