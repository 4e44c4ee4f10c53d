// Package jsonfile decodes a JSON file that a person edits, so that no part of it is dropped and a mistake has its line.
package jsonfile

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Decode fills in a value made of maps, structs and strings. It refuses a key that is unknown or repeated, and text after the value.
func Decode(content []byte, into any) error {
	content = bytes.TrimPrefix(content, []byte("\uFEFF"))
	if len(bytes.TrimSpace(content)) == 0 {
		return errors.New("the file is empty")
	}
	err := json.Unmarshal(content, into, json.RejectUnknownMembers(true), json.MatchCaseInsensitiveNames(true))
	if err == nil {
		return nil
	}
	offset, problem := explain(err)
	return fmt.Errorf("line %d: %s", 1+bytes.Count(content[:min(int(offset), len(content))], []byte("\n")), problem)
}

// explain words an error in the file's terms, since the decoder's own name Go types.
func explain(err error) (offset int64, problem string) {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return syntax.ByteOffset, subject(syntax.JSONPointer) + " is there twice"
		}
		return syntax.ByteOffset, syntax.Err.Error()
	}
	meaning, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return 0, err.Error()
	case errors.Is(err, json.ErrUnknownName):
		return meaning.ByteOffset, subject(meaning.JSONPointer) + " is not a known key"
	case meaning.GoType.Kind() == reflect.String:
		return meaning.ByteOffset, subject(meaning.JSONPointer) + " must be a string"
	}
	return meaning.ByteOffset, subject(meaning.JSONPointer) + " must be an object"
}

func subject(at jsontext.Pointer) string {
	if at == "" {
		return "the file"
	}
	return fmt.Sprintf("%q", at.LastToken())
}
