package jupyter

import (
	"bytes"
	"encoding/json"
	"maps"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// MaxOutputBytes bounds the text that one cell prints, as JSON. The rest is cut.
const MaxOutputBytes = 1 << 20

const (
	maxSummaryBytes = 2 << 10

	cutNote = "\n[output cut: it is more than a run keeps]\n"
	gapNote = "\n[output may be missing here: no worker was listening]\n"

	uninterruptedNote = "\n[the cell was not interrupted, and may still be running: its kernel could not be reached, or may have gone on to another client's cell]\n"
	outlivedNote      = "\n[the cell had not ended after its interrupt, and may still be running]\n"
)

// Limits bound one cell's outputs, in bytes of JSON.
type Limits struct {
	// Total bounds them all, and Text what is printed. Text is the smaller, so that printing can't crowd the rest out.
	Total, Text int
	// Summaries keeps the beginning of a value or an exception that doesn't fit.
	Summaries bool
	// Displayed counts the outputs of earlier cells that have each display id. An update counts once for each.
	Displayed map[string]int
}

// Collected is a cell's outputs so far.
type Collected struct {
	Items []Item `json:"items,omitempty"`
	// Updates has the latest data for each display of an earlier cell that this one has updated.
	Updates map[string]Output `json:"updates,omitempty"`
	Flags
}

// Flags say what has befallen a cell's outputs.
type Flags struct {
	// Cut is set when we left something out, TextCut when that was text, and Dropped when the server did.
	Cut     bool `json:"cut,omitempty"`
	TextCut bool `json:"text_cut,omitempty"`
	Dropped bool `json:"dropped,omitempty"`
	Gap     bool `json:"gap,omitempty"`
	// ClearNext is set by a clear_output that waits for the next output.
	ClearNext bool `json:"clear_next,omitempty"`
}

// Item is an output, with the id by which it can be updated.
type Item struct {
	Output    Output `json:"output"`
	DisplayID string `json:"display_id,omitempty"`
}

// The kinds of [Change].
const (
	Added   = "output"
	Updated = "update"
	Cleared = "clear"
)

// Change is one thing that happened to a cell's outputs.
type Change struct {
	Kind string
	Item
}

// collector gathers one cell's outputs as a front end would, within limits.
type collector struct {
	Flags
	limits     Limits
	token      rest.Secret
	used, text int
	items      []*collected
	displays   map[string][]*collected
	updates    map[string]Output
	changes    []pendingChange
}

type collected struct {
	Item
	text strings.Builder // of a stream, whose chunks are joined
	size int
}

type pendingChange struct {
	Change
	text []byte
}

func newCollector(from Collected, limits Limits, token rest.Secret) *collector {
	c := &collector{Flags: from.Flags, limits: limits, token: token, displays: map[string][]*collected{}, updates: map[string]Output{}}
	for _, item := range from.Items {
		if kept := c.keep(item); item.Output.Type == Stream {
			kept.text.WriteString(item.Output.Text)
			c.text += kept.size
		}
	}
	maps.Copy(c.updates, from.Updates)
	c.used += c.updatesSize()
	return c
}

func (c *collector) updatesSize() (size int) {
	for id, update := range c.updates {
		size += c.limits.Displayed[id] * encodedSize(update)
	}
	return size
}

func isRateLimitNotice(content json.RawMessage) bool {
	return bytes.Contains(content, []byte(" rate exceeded"))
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
	id := message.Transient.DisplayID
	switch messageType {
	case "clear_output":
		if c.ClearNext = message.Wait; !message.Wait {
			c.clear()
		}
	case "update_display_data":
		c.update(id, message.Output)
	case Stream, DisplayData, ExecuteResult, Error:
		if c.ClearNext {
			c.clear()
		}
		c.update(id, message.Output) // showing a display again updates it wherever it is
		c.add(message.Output, id)
	}
}

func (c *collector) clear() {
	c.Flags, c.items, c.used, c.text = Flags{}, nil, c.updatesSize(), 0
	clear(c.displays)
	c.changes = append(c.changes, pendingChange{Change: Change{Kind: Cleared}})
}

func (c *collector) add(output Output, displayID string) {
	if output.Type == Stream {
		c.addText(output.Name, output.Text)
		return
	}
	if !c.fits(encodedSize(Item{output, displayID})) {
		c.cut()
		// A cell's value, and why it failed, are worth keeping however much came first.
		last := len(c.items) - 1
		if !c.limits.Summaries || output.Type == DisplayData || c.used > c.limits.Total+maxSummaryBytes || last >= 0 && c.items[last].Output.Type == Error {
			return
		}
		output, displayID = summary(output), ""
	}
	c.changes = append(c.changes, pendingChange{Change: Change{Added, c.keep(Item{output, displayID}).Item}})
}

func summary(output Output) Output {
	if output.Type == Error {
		return Output{Type: Error, ErrorName: rest.Cut(output.ErrorName, maxSummaryBytes/8), ErrorValue: rest.Cut(output.ErrorValue, maxSummaryBytes)}
	}
	text, _ := json.Marshal(rest.Cut(output.PlainText(), maxSummaryBytes)) // a string always encodes
	return Output{Type: output.Type, ExecutionCount: output.ExecutionCount, Data: map[string]json.RawMessage{"text/plain": text}}
}

func (c *collector) addText(name, text string) {
	if c.TextCut {
		return
	}
	room := min(c.limits.Text-c.text, c.limits.Total-c.used)
	whole := text
	for text != "" && encodedSize(text) > room {
		text = rest.Cut(text, max(0, min(len(text)*7/8, room)))
	}
	if text != "" {
		c.appendText(name, text)
	}
	if len(text) < len(whole) {
		c.TextCut = true
		c.cut()
	}
}

func (c *collector) appendText(name, text string) {
	if last := len(c.items) - 1; last < 0 || !c.items[last].Output.isStream(name) {
		c.text += c.keep(Item{Output: Output{Type: Stream, Name: name}}).size
	}
	c.items[len(c.items)-1].text.WriteString(text)
	size := encodedSize(text) - len(`""`)
	c.used, c.text = c.used+size, c.text+size
	c.noteText(name, text)
}

func (o Output) isStream(name string) bool { return o.Type == Stream && o.Name == name }

func (c *collector) noteText(name, text string) {
	if last := len(c.changes) - 1; last < 0 || !c.changes[last].Output.isStream(name) {
		c.changes = append(c.changes, pendingChange{Change: Change{Added, Item{Output: Output{Type: Stream, Name: name}}}})
	}
	last := &c.changes[len(c.changes)-1]
	last.text = append(last.text, text...)
}

func (c *collector) cut() {
	if !c.Cut {
		c.Cut = true
		c.noteText("stderr", cutNote)
	}
}

func (c *collector) markGap() {
	if last := len(c.items) - 1; last < 0 || !strings.HasSuffix(c.items[last].text.String(), gapNote) {
		c.appendText("stderr", gapNote)
	}
	c.Gap = true
}

func (c *collector) keep(item Item) *collected {
	kept := &collected{Item: item, size: encodedSize(item)}
	c.items, c.used = append(c.items, kept), c.used+kept.size
	if item.DisplayID != "" {
		c.displays[item.DisplayID] = append(c.displays[item.DisplayID], kept)
	}
	return kept
}

func (c *collector) update(displayID string, update Output) {
	shown, earlier := c.displays[displayID], c.limits.Displayed[displayID]
	if len(shown) == 0 && earlier == 0 {
		return
	}
	update = Output{Type: DisplayData, Data: update.Data, Metadata: update.Metadata}
	size := encodedSize(Item{update, displayID})
	growth := 0
	for _, item := range shown {
		growth += size - item.size
	}
	if earlier > 0 {
		if growth += earlier * encodedSize(update); c.updates[displayID].Type != "" {
			growth -= earlier * encodedSize(c.updates[displayID])
		}
	}
	if !c.fits(growth) {
		c.cut()
		return
	}
	for _, item := range shown {
		item.Output.Data, item.Output.Metadata, item.size = update.Data, update.Metadata, size
	}
	if c.used += growth; earlier > 0 {
		c.updates[displayID] = update
	}
	c.changes = append(c.changes, pendingChange{Change: Change{Updated, Item{update, displayID}}})
}

func (c *collector) fits(size int) bool { return size <= 0 || c.used+size <= c.limits.Total }

func encodedSize(value any) int {
	encoded, _ := json.Marshal(value) // it was just decoded from JSON
	return len(encoded)
}

// snapshot redacts text again, since the token may have come in pieces.
func (c *collector) snapshot() Collected {
	all := Collected{Flags: c.Flags, Updates: maps.Clone(c.updates)}
	for _, kept := range c.items {
		kept.Output.Text = c.token.Redact(kept.text.String())
		all.Items = append(all.Items, kept.Item)
	}
	return all
}

func (c *collector) drain(last bool) (changes []Change) {
	pending := c.changes
	c.changes = nil
	for i, change := range pending {
		if change.Output.Type == Stream {
			text, held := c.token.Redact(string(change.text)), 0
			if !last && i == len(pending)-1 {
				held = overlap(text, string(c.token))
			}
			if held > 0 {
				c.noteText(change.Output.Name, text[len(text)-held:])
			}
			if change.Output.Text = text[:len(text)-held]; change.Output.Text == "" {
				continue
			}
		}
		changes = append(changes, change.Change)
	}
	return changes
}

// overlap is the length of the longest ending of text with which token begins.
func overlap(text, token string) (length int) {
	for length = min(len(text), len(token)); !strings.HasSuffix(text, token[:length]); {
		length--
	}
	return length
}

// Size is what the record adds to its notebook, in bytes of JSON, given how often earlier cells show each display.
func (r Record) Size(displayed map[string]int) int {
	return newCollector(r.Collected, Limits{Displayed: displayed}, "").used
}

// Executions are the outcomes of cells that ran in this order, with each one's updates applied to those before it.
func Executions(records []Record) []Execution {
	executions, latest := make([]Execution, len(records)), map[string]Output{}
	for i := len(records) - 1; i >= 0; i-- {
		r := records[i]
		outputs := make([]Output, 0, len(r.Items)+1)
		for _, item := range r.Items {
			if update, ok := latest[item.DisplayID]; ok {
				item.Output.Data, item.Output.Metadata = update.Data, update.Metadata
			}
			outputs = append(outputs, item.Output)
		}
		if r.Cut {
			outputs = append(outputs, Output{Type: Stream, Name: "stderr", Text: cutNote})
		}
		executions[i] = Execution{
			Status: r.Status, ExecutionCount: r.Count, Outputs: outputs, Truncated: r.Cut || r.Dropped, Incomplete: r.Gap, Uninterrupted: r.Uninterrupted,
		}
		for id, update := range r.Updates {
			if _, later := latest[id]; !later {
				latest[id] = update
			}
		}
	}
	return executions
}
