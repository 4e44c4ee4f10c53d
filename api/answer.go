package api

import (
	"bytes"
	"encoding/json"

	"github.com/labstack/echo/v4"
)

// encode returns value as one line of JSON.
func encode(value any) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return line.Bytes(), err
}

func answer(c echo.Context, status int, value any) error {
	body, err := encode(value)
	if err != nil {
		return err
	}
	return c.JSONBlob(status, body)
}

// orEmpty makes a nil slice encode as [].
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func orJSON(value json.RawMessage, absent string) json.RawMessage {
	if len(value) == 0 {
		return json.RawMessage(absent)
	}
	return value
}
