package jupyter

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// MaxOutputBytes bounds the outputs of one session, as JSON. The rest is cut.
const MaxOutputBytes = 1 << 20

const maxErrorBytes = 2 << 10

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

// collector gathers one cell's outputs as a front end would, within a number of bytes.
type collector struct {
	budget int
	used   int
	cut    bool
	// clearNext is set by a clear_output that waits for the next output.
	clearNext bool
	outputs   []*collected
	displays  map[string][]*collected
}

type collected struct {
	Output
	text strings.Builder // of a stream, whose chunks are joined
	size int
}

func (c *collector) take(messageType string, content json.RawMessage) {
	var message struct {
		Output
		Wait      bool `json:"wait"`
		Transient struct {
			DisplayID string `json:"display_id"`
		} `json:"transient"`
	}
	if json.Unmarshal(content, &message) != nil {
		return
	}
	message.Type = messageType
	switch messageType {
	case "clear_output":
		if c.clearNext = message.Wait; !message.Wait {
			c.clear()
		}
	case "update_display_data":
		c.update(message.Transient.DisplayID, message.Output)
	case Stream, DisplayData, ExecuteResult, Error:
		if c.clearNext {
			c.clear()
		}
		c.add(message.Output, message.Transient.DisplayID)
	}
}

func (c *collector) clear() { *c = collector{budget: c.budget} }

func (c *collector) add(output Output, displayID string) {
	last := len(c.outputs) - 1
	switch {
	case output.Type == Error && (c.cut || !c.fits(encodedSize(output))):
		// Why a cell failed is worth keeping, however much it printed first.
		c.cut = true
		if last < 0 || c.outputs[last].Type != Error {
			c.keep(Output{Type: Error, ErrorName: rest.Cut(output.ErrorName, maxErrorBytes), ErrorValue: rest.Cut(output.ErrorValue, maxErrorBytes)})
		}
	case c.cut:
	case output.Type == Stream:
		c.addText(output.Name, output.Text)
	case !c.fits(encodedSize(output)):
		c.cut = true
	default:
		if kept := c.keep(output); displayID != "" {
			if c.displays == nil {
				c.displays = map[string][]*collected{}
			}
			c.displays[displayID] = append(c.displays[displayID], kept)
		}
	}
}

func (c *collector) addText(name, text string) {
	if last := len(c.outputs) - 1; last < 0 || c.outputs[last].Type != Stream || c.outputs[last].Name != name {
		c.keep(Output{Type: Stream, Name: name})
	}
	for !c.fits(encodedSize(text)) {
		c.cut = true
		if text == "" {
			break
		}
		text = rest.Cut(text, max(0, min(len(text)*7/8, c.budget-c.used)))
	}
	c.outputs[len(c.outputs)-1].text.WriteString(text)
	c.used += encodedSize(text)
}

func (c *collector) keep(output Output) *collected {
	kept := &collected{Output: output, size: encodedSize(output)}
	c.outputs, c.used = append(c.outputs, kept), c.used+kept.size
	return kept
}

func (c *collector) update(displayID string, update Output) {
	size := encodedSize(update)
	for _, shown := range c.displays[displayID] {
		if !c.fits(size - shown.size) {
			c.cut = true
			return
		}
		c.used += size - shown.size
		shown.Data, shown.Metadata, shown.size = update.Data, update.Metadata, size
	}
}

func (c *collector) fits(size int) bool { return c.used+size <= c.budget }

func encodedSize(value any) int {
	encoded, _ := json.Marshal(value) // it was just decoded from JSON
	return len(encoded)
}

func (c *collector) result() []Output {
	outputs := make([]Output, 0, len(c.outputs)+1)
	for _, kept := range c.outputs {
		kept.Text = kept.text.String()
		outputs = append(outputs, kept.Output)
	}
	if c.cut {
		outputs = append(outputs, Output{Type: Stream, Name: "stderr", Text: fmt.Sprintf("\n[output cut: a run keeps %d bytes]\n", MaxOutputBytes)})
	}
	return outputs
}
