package rest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Request is one call.
type Request struct {
	Method string
	// Path follows the service's URL. Build it with [Path].
	Path   string
	Query  url.Values
	Header http.Header
	// At most one of JSON and Form is set. With a File, Form is sent as multipart.
	JSON any
	Form url.Values
	File *File
	As   Auth
	// Repeatable says that a POST or PATCH is safe to send twice. Other methods always are.
	Repeatable bool
	// Once leaves all retrying to the caller.
	Once bool
	// Timeout replaces the client's.
	Timeout time.Duration
	// MaxReply replaces DefaultMaxReply.
	MaxReply int64
}

// File is the file part of a multipart request.
type File struct {
	Field   string
	Name    string
	Content []byte
}

// Path fills each %s of pattern with an id, escaped so that it stays one segment.
func Path(pattern string, ids ...string) string {
	escaped := make([]any, len(ids))
	for i, id := range ids {
		escaped[i] = url.PathEscape(id)
		if id == "." || id == ".." {
			escaped[i] = strings.Repeat("%2E", len(id))
		}
	}
	return fmt.Sprintf(pattern, escaped...)
}

func (r Request) repeatable() bool {
	return r.Repeatable || r.Method != http.MethodPost && r.Method != http.MethodPatch
}

func (r Request) encode() (body []byte, contentType string, err error) {
	switch {
	case r.File != nil:
		return r.encodeMultipart()
	case r.Form != nil:
		return []byte(r.Form.Encode()), "application/x-www-form-urlencoded", nil
	case r.JSON != nil:
		body, err = json.Marshal(r.JSON)
		return body, "application/json", err
	default:
		return nil, "", nil
	}
}

func (r Request) encodeMultipart() ([]byte, string, error) {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for name := range r.Form {
		if err := form.WriteField(name, r.Form.Get(name)); err != nil {
			return nil, "", err
		}
	}
	part, err := form.CreateFormFile(r.File.Field, r.File.Name)
	if err != nil {
		return nil, "", err
	}
	if _, err := part.Write(r.File.Content); err != nil {
		return nil, "", err
	}
	err = form.Close()
	return body.Bytes(), form.FormDataContentType(), err
}
