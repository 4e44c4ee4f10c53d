package jupyter

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// InjectedTag marks the cell that [Notebook.Inject] adds.
const InjectedTag = "injected-parameters"

// language says how one spells JSON's values. A list and an object are formats for their joined items.
type language struct {
	null, yes, no      string
	list, object, pair string
	name               *regexp.Regexp
	// escapes makes a string, as Go quotes it, one of the language's.
	escapes *strings.Replacer
}

var (
	plainName = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)
	languages = map[string]language{
		"python": {"None", "True", "False", "[%s]", "{%s}", "%s: %s", plainName, strings.NewReplacer()},
		"r":      {"NULL", "TRUE", "FALSE", "list(%s)", "list(%s)", "%s = %s", regexp.MustCompile(`^[\pL.][\pL\pN_.]*$`), strings.NewReplacer()},
		"julia":  {"nothing", "true", "false", "[%s]", "Dict(%s)", "%s => %s", plainName, strings.NewReplacer("$", `\$`)},
	}
)

// Inject adds a cell that assigns the members of a JSON object, in their order. As with papermill, it replaces an
// earlier such cell, or else follows the first that is tagged parameters, or else comes first.
func (n *Notebook) Inject(parameters json.RawMessage) error {
	source, err := n.assignments(parameters)
	if err != nil || source == "" {
		return err
	}
	injected := Cell{"cell_type": json.RawMessage(`"code"`), "metadata": json.RawMessage(`{"tags":["` + InjectedTag + `"]}`)}
	if injected["source"], err = json.Marshal("# Parameters\n" + source); err != nil {
		return err
	}
	tagged := func(tag string) int {
		return slices.IndexFunc(n.Cells, func(cell Cell) bool { return cell.HasTag(tag) })
	}
	at := tagged(InjectedTag)
	if at >= 0 {
		n.Cells = slices.Delete(n.Cells, at, at+1)
	} else {
		at = tagged("parameters") + 1
	}
	if n.cellsHaveIDs {
		id := InjectedTag
		for i := 2; slices.ContainsFunc(n.Cells, func(cell Cell) bool { return cell.ID() == id }); i++ {
			id = fmt.Sprint(InjectedTag, "-", i)
		}
		injected["id"] = json.RawMessage(strconv.Quote(id))
	}
	n.Cells = slices.Insert(n.Cells, at, injected)
	return injected.Show(Execution{})
}

func (n Notebook) assignments(parameters json.RawMessage) (string, error) {
	if len(parameters) == 0 {
		return "", nil
	}
	decoder := json.NewDecoder(bytes.NewReader(parameters))
	decoder.UseNumber()
	if opening, _ := decoder.Token(); opening != json.Delim('{') || !json.Valid(parameters) {
		return "", errors.New("must be an object of names and values")
	}
	_, name := n.Kernel()
	l, known := languages[strings.ToLower(cmp.Or(name, "python"))]
	var source strings.Builder
	for decoder.More() {
		if !known {
			return "", fmt.Errorf("can be given to a notebook in Python, R or Julia, and this one is in %.40q", name)
		}
		key, _ := decoder.Token() // the JSON is valid
		variable := strings.TrimSpace(fmt.Sprint(key))
		if !l.name.MatchString(variable) {
			return "", fmt.Errorf("has %.80q, which can't be the name of a variable", key)
		}
		value, err := l.literal(decoder, 0)
		if err != nil {
			return "", err
		}
		source.WriteString(variable + " = " + value + "\n")
	}
	return source.String(), nil
}

// Python's parser gives up at 200.
const maxNesting = 100

// literal spells the decoder's next value.
func (l language) literal(decoder *json.Decoder, depth int) (string, error) {
	token, err := decoder.Token()
	if depth > maxNesting {
		return "", fmt.Errorf("is nested more than %d deep", maxNesting)
	}
	switch value := token.(type) {
	case json.Number:
		return value.String(), nil
	case string:
		return l.escapes.Replace(strconv.Quote(value)), nil
	case bool:
		return map[bool]string{true: l.yes, false: l.no}[value], nil
	case json.Delim:
		return l.collection(decoder, value == '{', depth+1)
	default:
		return l.null, err
	}
}

func (l language) collection(decoder *json.Decoder, isObject bool, depth int) (string, error) {
	var items []string
	for decoder.More() {
		item, err := l.literal(decoder, depth)
		if err == nil && isObject {
			var value string
			value, err = l.literal(decoder, depth)
			item = fmt.Sprintf(l.pair, item, value)
		}
		if err != nil {
			return "", err
		}
		items = append(items, item)
	}
	format := l.list
	if isObject {
		format = l.object
	}
	_, err := decoder.Token() // the closing bracket
	return fmt.Sprintf(format, strings.Join(items, ", ")), err
}
