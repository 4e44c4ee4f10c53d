package jupyter

import (
	"crypto/rand"
	"encoding/json"
	"time"
)

// message is what is read of a message from the server.
type message struct {
	Header  header          `json:"header"`
	Parent  header          `json:"parent_header"`
	Content json.RawMessage `json:"content"`

	tooLarge bool
}

type header struct {
	ID      string `json:"msg_id"`
	Type    string `json:"msg_type"`
	Session string `json:"session"`
}

func (m message) is(messageType, parentID string) bool {
	return m.Header.Type == messageType && m.Parent.ID == parentID && parentID != ""
}

func (m message) state() string {
	var content struct {
		State string `json:"execution_state"`
	}
	if m.Header.Type != "status" || json.Unmarshal(m.Content, &content) != nil {
		return ""
	}
	return content.State
}

// request is a message to the kernel.
type request struct {
	id, channel, messageType string
	content                  any
}

func (r request) encode(session string) ([]byte, error) {
	return json.Marshal(map[string]any{
		"channel": r.channel, "parent_header": struct{}{}, "metadata": struct{}{}, "content": r.content,
		"header": map[string]any{
			"msg_id": r.id, "msg_type": r.messageType, "session": session, "username": "datalayer-durable", "version": "5.3", "date": time.Now().UTC(),
		},
	})
}

// infoRequest is answered on the channel shell once the kernel is free, and on control at once.
func infoRequest(channel string) request {
	return request{id: rand.Text(), channel: channel, messageType: "kernel_info_request", content: struct{}{}}
}

// executeRequest has the kernel evaluate expression, unless it is empty, if the code succeeds. With no code it leaves no trace.
func executeRequest(id, code, expression string) request {
	expressions := map[string]string{}
	if expression != "" {
		expressions["answer"] = expression
	}
	return request{id: id, channel: "shell", messageType: "execute_request", content: map[string]any{
		"code": code, "silent": code == "", "store_history": code != "", "user_expressions": expressions, "allow_stdin": false,
		"stop_on_error": false, // or an error here would abort the cells that others have queued
	}}
}

type executeReply struct {
	Status string `json:"status"`
	Count  *int   `json:"execution_count"`
}
