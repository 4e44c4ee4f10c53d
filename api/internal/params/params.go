// Package params parses and checks the values of a request's parameters and fields. Its errors are refusals that name the one at fault.
package params

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Labels tidies labels that are each written as name:value.
func Labels(written []string) ([]string, error) {
	labels, err := wire.ParseLabels(written)
	return wire.FilterOf(durabletype.Filter{Labels: labels}).Labels, err
}

// maxStartLabels leaves room, within a run's limit, for the two that the server may add.
const maxStartLabels = 30

// StartLabels reads the labels of a start, if it has any. It refuses those that no search over HTTP could find.
func StartLabels(raw json.RawMessage) (map[string]string, error) {
	var given map[string]string
	if raw != nil && json.Unmarshal(raw, &given) != nil {
		return nil, wire.ErrInvalid.Withf(`labels must be an object of strings, like {"customer": "acme"}`)
	}
	if len(given) > maxStartLabels {
		return nil, wire.ErrInvalid.Withf("there are %d labels; the limit is %d", len(given), maxStartLabels)
	}
	var written []string
	for name, value := range given {
		switch name = names.Tidy(name); {
		case strings.Contains(name, ":"):
			return nil, wire.ErrInvalid.Withf("labels: the name %q has a colon, which a search takes as its end", name)
		case name == "traceparent" || strings.HasPrefix(name, "durable."):
			return nil, wire.ErrInvalid.Withf("labels: the name %q is reserved", name)
		case names.Tidy(value) == "":
			return nil, wire.ErrInvalid.Withf("labels: %q has no value; give it one, or leave it out", name)
		}
		written = append(written, name+":"+value)
	}
	return wire.ParseLabels(written)
}

// Statuses reads a list of statuses, in which "open" and "ended" stand for three each.
func Statuses(list string) ([]wire.Status, error) {
	var statuses []wire.Status
	for _, word := range strings.FieldsFunc(strings.ToLower(list), func(r rune) bool { return r == ',' || r == ' ' }) {
		if word == "stalled" {
			return nil, wire.ErrInvalid.Withf("status cannot be stalled, since such a run is waiting; use the filter named stalled")
		}
		named := slices.DeleteFunc(wire.Statuses(), func(status wire.Status) bool { return !standsFor(word, status) })
		if len(named) == 0 {
			return nil, wire.ErrInvalid.Withf("status %q is not open, ended or one of %v", word, wire.Statuses())
		}
		statuses = append(statuses, named...)
	}
	slices.Sort(statuses)
	return slices.Compact(statuses), nil
}

func standsFor(word string, status wire.Status) bool {
	switch word {
	case "open":
		return !status.Ended()
	case "ended":
		return status.Ended()
	case "canceled":
		return status == wire.Cancelled
	}
	return word == string(status)
}

// WholeNumber parses one that is no less than least.
func WholeNumber(field, text string, least int) (int, error) {
	number, err := strconv.Atoi(text)
	if err != nil || number < least {
		return 0, wire.ErrInvalid.Withf("%s must be a whole number of at least %d, not %q", field, least, text)
	}
	return number, nil
}

// MaxReason bounds a reason, in bytes.
const MaxReason = 4 << 10

// RequireName is CheckName for one that must be given.
func RequireName(field, value string) error {
	if value == "" {
		return wire.ErrInvalid.Withf("%s is required", field)
	}
	return CheckName(field, value)
}

// CheckName refuses text that can't be a uid or a name.
func CheckName(field, value string) error {
	if len(value) > durabletype.MaxName {
		return wire.ErrInvalid.Withf("%s is %d bytes long; the limit is %d", field, len(value), durabletype.MaxName)
	}
	if !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl) {
		return wire.ErrInvalid.Withf("%s holds a control character or is not valid Unicode: %q", field, value)
	}
	return nil
}

// RequireNewUID also refuses the uids that no URL could name afterwards.
func RequireNewUID(field, uid string) error {
	if uid == "." || uid == ".." {
		return wire.ErrInvalid.Withf("%s cannot be %q, which has another meaning in a URL", field, uid)
	}
	return RequireName(field, uid)
}

// CheckReason refuses one that is too long.
func CheckReason(field, reason string) error {
	if len(reason) > MaxReason {
		return wire.ErrInvalid.Withf("%s is %d bytes long; the limit is %d", field, len(reason), MaxReason)
	}
	return nil
}

// Parse reads text into a field of a filter.
func Parse(name, text string, field any) (err error) {
	switch field := field.(type) {
	case *string:
		*field = text
	case *wire.Time:
		if err = field.UnmarshalText([]byte(text)); err != nil {
			err = wire.ErrInvalid.Withf("%s: %v", name, err)
		}
	case *int:
		*field, err = WholeNumber(name, text, 1)
	case *bool:
		if *field, err = strconv.ParseBool(text); err != nil {
			err = wire.ErrInvalid.Withf("%s must be true or false, not %q", name, text)
		}
	default:
		err = fmt.Errorf("the filter %s is a %T, which cannot be parsed", name, field)
	}
	return err
}
