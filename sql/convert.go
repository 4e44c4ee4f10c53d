package sql

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/datalayer/datalayer-durable/engine/store"
)

// column picks one value from each row. It is never nil, which pgx would send as NULL.
func column[Row, Value any](rows []Row, pick func(Row) Value) []Value {
	values := make([]Value, len(rows))
	for i, row := range rows {
		values[i] = pick(row)
	}
	return values
}

// sparse is column, but empty if every value is the usual one.
func sparse[Row any, Value comparable](rows []Row, usual Value, pick func(Row) Value) []Value {
	if !slices.ContainsFunc(rows, func(row Row) bool { return pick(row) != usual }) {
		return nil
	}
	return column(rows, pick)
}

func convert[From, To any](rows []From, one func(*From) (To, error)) (converted []To, err error) {
	converted = make([]To, len(rows))
	for i := range rows {
		if converted[i], err = one(&rows[i]); err != nil {
			return nil, err
		}
	}
	return converted, nil
}

func toUUID(id store.ID) pgtype.UUID { return pgtype.UUID{Bytes: id, Valid: true} }

func toOptionalUUID(id store.ID) pgtype.UUID {
	return pgtype.UUID{Bytes: id, Valid: id != store.ID{}}
}

func fromUUIDs(ids []pgtype.UUID) []store.ID {
	return column(ids, func(id pgtype.UUID) store.ID { return id.Bytes })
}

// toTime rounds up to the database's precision, so that a stored timer is never early.
func toTime(t time.Time) pgtype.Timestamptz {
	if t.IsZero() {
		return pgtype.Timestamptz{}
	}
	return pgtype.Timestamptz{Time: t.Add(time.Microsecond - 1).Truncate(time.Microsecond), Valid: true}
}

func toInterval(d time.Duration) pgtype.Interval {
	return pgtype.Interval{Microseconds: d.Microseconds(), Valid: true}
}

func toOptionalInterval(d time.Duration) pgtype.Interval {
	return pgtype.Interval{Microseconds: d.Microseconds(), Valid: d != 0}
}

func fromInterval(interval pgtype.Interval) time.Duration {
	return time.Duration(interval.Microseconds) * time.Microsecond
}

// toJSON encodes one of the engine's own types. The zero value, the commonest, is the empty string.
func toJSON(value any) string {
	if reflect.Indirect(reflect.ValueOf(value)).IsZero() {
		return ""
	}
	text, _ := json.Marshal(value)
	return string(text)
}

func fromJSON(text string, into any) error {
	if text == "" {
		return nil
	}
	if err := json.Unmarshal([]byte(text), into); err != nil {
		return fmt.Errorf("%w: a stored %T is damaged: %w", store.ErrRejected, into, err)
	}
	return nil
}
