package a2a

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog/orchestration/worker"
)

var errTooLarge = errors.New("its message is over the size limit")

// httpStatus is an answer outside 2xx that carries no JSON-RPC error.
type httpStatus int

func (s httpStatus) Error() string { return fmt.Sprintf("HTTP %d", int(s)) }

// open sends one request, and never repeats it.
func (a *Adapter) open(ctx context.Context, method string, target *url.URL, body []byte, extra http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if request.Header, err = a.link.Header(ctx); err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if a.dialect.version != "" {
		request.Header.Set("A2A-Version", a.dialect.version)
	}
	maps.Copy(request.Header, extra)
	response, err := a.link.HTTP.Do(request)
	if err != nil || response.StatusCode/100 == 2 {
		return response, err
	}
	defer response.Body.Close()
	var answer worker.RPCMessage
	if content, err := a.readAll(response.Body); err == nil && json.Unmarshal(content, &answer) == nil && answer.Version != "" && answer.Error != nil {
		return nil, answer.Error
	}
	return nil, httpStatus(response.StatusCode)
}

func (a *Adapter) readAll(body io.Reader) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(body, worker.MaxMessageBytes+1))
	if len(content) > worker.MaxMessageBytes {
		return nil, errTooLarge
	}
	return a.link.Redact(content), err
}

// fetch makes a request that the worker should answer at once.
func (a *Adapter) fetch(ctx context.Context, method string, target *url.URL, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, a.link.Timeout)
	defer cancel()
	response, err := a.open(ctx, method, target, body, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return a.readAll(response.Body)
}

// callTask calls a method that takes a task's id and answers with the task.
func (a *Adapter) callTask(ctx context.Context, method, taskID string) (object, error) {
	request, err := worker.Request(1, method, map[string]string{"id": taskID})
	if err != nil {
		return object{}, err
	}
	answer, err := a.fetch(ctx, http.MethodPost, a.rpc, request)
	if err != nil {
		return object{}, err
	}
	return readAnswer(answer)
}

func readAnswer(content []byte) (object, error) {
	var answer worker.RPCMessage
	if err := json.Unmarshal(content, &answer); err != nil {
		return object{}, fmt.Errorf("its answer is not JSON-RPC: %w", err)
	}
	if answer.Error != nil {
		return object{}, answer.Error
	}
	return readObject(answer.Result)
}

// answers yields the JSON-RPC messages of a response, be it an event stream or a single message.
func (a *Adapter) answers(response *http.Response) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		if !strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), "text/event-stream") {
			yield(a.readAll(response.Body))
			return
		}
		for data, err := range serverSentEvents(response.Body) {
			if !yield(a.link.Redact(data), err) {
				return
			}
		}
	}
}

// serverSentEvents yields the data of each event. One that the stream's end cuts short is dropped.
func serverSentEvents(stream io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		lines := bufio.NewScanner(stream)
		lines.Buffer(nil, worker.MaxMessageBytes)
		var data []byte
		for lines.Scan() {
			if value, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); ok {
				data = append(append(data, value...), '\n')
			}
			if len(data) > worker.MaxMessageBytes {
				yield(nil, errTooLarge)
				return
			}
			if len(lines.Bytes()) == 0 {
				if event := bytes.TrimSpace(data); len(event) > 0 && !yield(event, nil) {
					return
				}
				data = nil
			}
		}
		if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(nil, errTooLarge)
		} else if err != nil {
			yield(nil, err)
		}
	}
}
