package grading

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// text is what an expected value says. Benchmarks are also graded by Datalayer's Python runner, so values
// are spelled as Python spells them.
func text(value gjson.Result) string {
	if value.IsObject() {
		value = value.Get("text")
	}
	if value.Type == gjson.Null || value.Type == gjson.String {
		return value.Str
	}
	var spelled strings.Builder
	spell(&spelled, value)
	return spelled.String()
}

// structured reports whether an expected value is data to compare, rather than text.
func structured(value gjson.Result) bool {
	return value.IsArray() || (value.IsObject() && value.Get("text").Type == gjson.Null && len(value.Map()) > 0)
}

func spell(out *strings.Builder, value gjson.Result) {
	switch value.Type {
	case gjson.Null:
		out.WriteString("None")
	case gjson.True:
		out.WriteString("True")
	case gjson.False:
		out.WriteString("False")
	case gjson.Number:
		out.WriteString(spellNumber(value))
	case gjson.String:
		out.WriteString(spellString(value.Str))
	case gjson.JSON:
		brackets, separator := "[]", ""
		if value.IsObject() {
			brackets = "{}"
		}
		out.WriteByte(brackets[0])
		value.ForEach(func(key, item gjson.Result) bool {
			out.WriteString(separator)
			separator = ", "
			if key.Type == gjson.String {
				out.WriteString(spellString(key.Str) + ": ")
			}
			spell(out, item)
			return true
		})
		out.WriteByte(brackets[1])
	}
}

func isInteger(number string) bool { return !strings.ContainsAny(number, ".eE") }

func spellNumber(number gjson.Result) string {
	if isInteger(number.Raw) {
		return number.Raw
	}
	if size := math.Abs(number.Num); size != 0 && (size < 1e-4 || size >= 1e16) {
		return strconv.FormatFloat(number.Num, 'e', -1, 64)
	}
	spelled := strconv.FormatFloat(number.Num, 'f', -1, 64)
	if isInteger(spelled) {
		spelled += ".0"
	}
	return spelled
}

var escapes = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`)

func spellString(s string) string {
	s = escapes.Replace(s)
	if strings.Contains(s, "'") && !strings.Contains(s, `"`) {
		return `"` + s + `"`
	}
	return "'" + strings.ReplaceAll(s, "'", `\'`) + "'"
}

// unfenced strips the Markdown code fence that models put around JSON.
func unfenced(answer string) string {
	answer = strings.TrimSpace(answer)
	if opening, rest, found := strings.Cut(answer, "\n"); found && strings.HasPrefix(opening, "```") {
		return strings.TrimSuffix(rest, "```")
	}
	return answer
}

// sameValue reports whether two JSON texts hold one value, whatever their key order and number spelling.
func sameValue(a, b string) bool {
	left, leftOK := decode(a)
	right, rightOK := decode(b)
	return leftOK && rightOK && equal(left, right)
}

func decode(source string) (value any, ok bool) {
	decoder := json.NewDecoder(strings.NewReader(source))
	decoder.UseNumber()
	err := decoder.Decode(&value)
	return value, err == nil && strings.TrimSpace(source[decoder.InputOffset():]) == ""
}

func equal(a, b any) bool {
	switch left := a.(type) {
	case map[string]any:
		right, ok := b.(map[string]any)
		return ok && maps.EqualFunc(left, right, equal)
	case []any:
		right, ok := b.([]any)
		return ok && slices.EqualFunc(left, right, equal)
	case json.Number:
		right, ok := b.(json.Number)
		return ok && sameNumber(left, right)
	default:
		return a == b
	}
}

func sameNumber(a, b json.Number) bool {
	// Integers are compared digit by digit: a float64 can't tell large ones apart.
	if a == b || (isInteger(a.String()) && isInteger(b.String())) {
		return a == b
	}
	left, leftErr := a.Float64()
	right, rightErr := b.Float64()
	return leftErr == nil && rightErr == nil && left == right
}
