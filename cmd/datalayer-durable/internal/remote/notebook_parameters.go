package remote

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/datalayer/datalayer-durable/api/wire"
)

const digits = `\d+(?:_\d+)*`

// These are what Python, and so papermill, reads as numbers.
var (
	decimal   = regexp.MustCompile(`^(?:\+|(-))?(` + digits + `)?(?:(\.)(` + digits + `)?)?([eE][+-]?` + digits + `)?$`)
	notFinite = regexp.MustCompile(`(?i)^[+-]?(nan|inf|infinity)$`)
)

// parametersOf makes a JSON object of NAME=VALUE pairs, in their order.
func parametersOf(typed, texts []string) (json.RawMessage, error) {
	var members []string
	for i, pair := range append(typed[:len(typed):len(typed)], texts...) {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, wire.ErrInvalid.Withf("a parameter is given as NAME=VALUE, and %q has no =", pair)
		}
		trimmed := strings.TrimSpace(value)
		if i < len(typed) && notFinite.MatchString(trimmed) {
			return nil, wire.ErrInvalid.Withf("%q gives a number that is not finite, which JSON can't carry; for text, use -r", pair)
		}
		literal := cmp.Or(map[string]string{"True": "true", "False": "false", "None": "null"}[trimmed], jsonNumber(trimmed), trimmed)
		if i >= len(typed) || !json.Valid([]byte(literal)) {
			literal = quoted(value)
		}
		members = append(members, quoted(name)+":"+literal)
	}
	if members == nil {
		return nil, nil
	}
	return json.RawMessage("{" + strings.Join(members, ",") + "}"), nil
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text) // a string always encodes
	return string(encoded)
}

// jsonNumber spells a number such as .5, +3 or 07 as JSON does, with no rounding. It is empty for anything else.
func jsonNumber(text string) string {
	parts := decimal.FindStringSubmatch(text)
	if parts == nil || parts[2]+parts[4] == "" {
		return ""
	}
	sign, whole, point, fraction, exponent := parts[1], strings.TrimLeft(parts[2], "0_"), parts[3], parts[4], parts[5]
	if point != "" {
		fraction = cmp.Or(fraction, "0")
	}
	return strings.ReplaceAll(sign+cmp.Or(whole, "0")+point+fraction+exponent, "_", "")
}
