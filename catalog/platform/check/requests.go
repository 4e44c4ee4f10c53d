package check

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Request is a start or a signal that a caller once sent.
type Request struct {
	Workflow string
	// Signal is empty for a start.
	Signal string
	// Body is the arguments or the payload.
	Body json.RawMessage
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
			request := Request{Workflow: cmp.Or(c.Workflow, workflows[c.TaskUID]), Signal: strings.TrimSpace(c.Name), Body: c.Arguments}
			if request.Workflow == "" {
				return nil, fmt.Errorf("request %d has no workflow, nor the task_uid of an earlier start", len(requests)+1)
			}
			if request.Signal != "" {
				request.Body = c.Payload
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
}
