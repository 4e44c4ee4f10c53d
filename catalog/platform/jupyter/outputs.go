package jupyter

import "encoding/json"

// The types of output.
const (
	Stream        = "stream"
	DisplayData   = "display_data"
	ExecuteResult = "execute_result"
	Error         = "error"
)

// Output is one output of a cell. It encodes as nbformat 4 has it.
type Output struct {
	Type           string                     `json:"output_type"`
	Name           string                     `json:"name"`
	Text           string                     `json:"text"`
	Data           map[string]json.RawMessage `json:"data"`
	Metadata       map[string]json.RawMessage `json:"metadata"`
	ExecutionCount *int                       `json:"execution_count"`
	ErrorName      string                     `json:"ename"`
	ErrorValue     string                     `json:"evalue"`
	Traceback      []string                   `json:"traceback"`
}

// MarshalJSON writes exactly the keys that nbformat requires of the output's type.
func (o Output) MarshalJSON() ([]byte, error) {
	keys := map[string]any{"output_type": o.Type}
	switch o.Type {
	case Stream:
		keys["name"], keys["text"] = o.Name, o.Text
	case Error:
		keys["ename"], keys["evalue"], keys["traceback"] = o.ErrorName, o.ErrorValue, append([]string{}, o.Traceback...)
	case ExecuteResult:
		keys["execution_count"] = o.ExecutionCount
		fallthrough
	default:
		keys["data"], keys["metadata"] = orEmpty(o.Data), orEmpty(o.Metadata)
	}
	return json.Marshal(keys)
}

func orEmpty(object map[string]json.RawMessage) map[string]json.RawMessage {
	if object == nil {
		return map[string]json.RawMessage{}
	}
	return object
}

// PlainText is the output for a reader that shows only text.
func (o Output) PlainText() string {
	switch o.Type {
	case Stream:
		return o.Text
	case Error:
		return o.ErrorName + ": " + o.ErrorValue
	default:
		var text string
		_ = json.Unmarshal(o.Data["text/plain"], &text) // an output with no such text has none
		return text
	}
}
