package check

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// Request is a start or a signal that a caller once sent.
type Request struct {
	Workflow string
	// Signal is empty for a start.
	Signal string
	// Body is the arguments or the payload.
	Body json.RawMessage
	// Queue is the one that a start names, if any.
	Queue string
	// Stray lists the fields beside Body that the server does not read.
	Stray []string
}

// ReadRequests reads captured bodies: JSON objects one after another, or a list of them. A start is as it was posted.
// A signal has also the workflow, or the task_uid of an earlier start, since its own body names neither.
func ReadRequests(file io.Reader) (requests []Request, err error) {
	buffered := bufio.NewReader(file)
	if first, _, _ := buffered.ReadRune(); first != '\ufeff' {
		_ = buffered.UnreadRune() // It fails only if nothing was read.
	}
	workflows := map[string]string{}
	for decoder := json.NewDecoder(buffered); ; {
		var value json.RawMessage
		var list []captured
		if err = decoder.Decode(&value); errors.Is(err, io.EOF) {
			return requests, nil
		} else if err == nil && value[0] == '[' {
			err = json.Unmarshal(value, &list)
		} else if err == nil {
			list = make([]captured, 1)
			err = json.Unmarshal(value, &list[0])
		}
		if err != nil {
			return nil, fmt.Errorf("request %d is not the JSON body of a start or a signal: %w", len(requests)+1, err)
		}
		for _, c := range list {
			request := c.request()
			request.Workflow = cmp.Or(request.Workflow, workflows[c.TaskUID])
			if request.Workflow == "" {
				return nil, fmt.Errorf("request %d has no workflow, nor the task_uid of an earlier start", len(requests)+1)
			}
			if c.TaskUID != "" {
				workflows[c.TaskUID] = request.Workflow
			}
			requests = append(requests, request)
		}
	}
}

type captured struct {
	Workflow  string          `json:"workflow"`
	TaskUID   string          `json:"task_uid"`
	Arguments json.RawMessage `json:"arguments"`
	Name      string          `json:"name"`
	Payload   json.RawMessage `json:"payload"`
	Queue     string          `json:"queue"`
	// fields has every field that is not null, under the name by which the server would look for it.
	fields map[string]json.RawMessage
}

func (c *captured) UnmarshalJSON(body []byte) error {
	var written map[string]json.RawMessage
	if json.Unmarshal(body, &written) != nil {
		return errors.New("it is not an object")
	}
	c.fields = map[string]json.RawMessage{}
	for name, value := range written {
		if string(value) != "null" {
			c.fields[strings.ToLower(strings.TrimSpace(name))] = value
		}
	}
	tidied, err := json.Marshal(c.fields)
	if err != nil {
		return err
	}
	type plain captured
	return json.Unmarshal(tidied, (*plain)(c))
}

func (c *captured) request() Request {
	request := Request{Workflow: c.Workflow, Signal: strings.TrimSpace(c.Name), Body: c.Arguments, Queue: c.Queue}
	read := []string{"workflow", "task_uid", "arguments", "queue", "again"}
	if request.Signal != "" {
		request.Body, read = c.Payload, []string{"workflow", "task_uid", "name", "payload"}
	}
	request.Stray = slices.DeleteFunc(slices.Sorted(maps.Keys(c.fields)), func(field string) bool { return slices.Contains(read, field) })
	return request
}
