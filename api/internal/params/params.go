// Package params parses and checks the values of a request's parameters and fields. Its errors are refusals that name the one at fault.
package params

import (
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
func Labels(written []string) (labels []string, _ error) {
	values := map[string]string{}
	for _, label := range written {
		name, value, found := strings.Cut(label, ":")
		name, value = names.Tidy(name), names.Tidy(value)
		if !found {
			return nil, wire.ErrInvalid.Withf("label must be a name, a colon and a value, not %q", label)
		}
		if other, twice := values[name]; twice && other != value {
			return nil, wire.ErrInvalid.Withf("label: %q is given twice, with different values, and no run has both", name)
		}
		values[name], labels = value, append(labels, name+":"+value)
	}
	if err := durabletype.CheckLabels(values); err != nil {
		return nil, wire.ErrInvalid.Withf("label: %v", err)
	}
	return labels, nil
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
