package api

import (
	"encoding/json"

	"github.com/labstack/echo/v4"

	"github.com/datalayer/datalayer-durable/internal/fastjson"
)

func answer(c echo.Context, status int, value any) error {
	body, err := fastjson.Line(value)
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
