package a2a

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
)

var errTooLarge = bufio.ErrTooLong // as rest.Events says it

// open sends one request, and never repeats one that the worker may have acted on.
func (a *Adapter) open(ctx context.Context, target *url.URL, request rest.Request) (*http.Response, error) {
	address := *target
	address.Path, address.RawPath, address.RawQuery = "", "", ""
	request.Path, request.Query = target.EscapedPath(), target.Query()
	request.As, request.Once = a.link.Bearer, true
	request.Header = http.Header{"Accept": {cmp.Or(request.Header.Get("Accept"), "application/json")}}
	if a.dialect.version != "" {
		request.Header.Set("A2A-Version", a.dialect.version)
	}
	if a.capabilities.Extended() {
		request.Header.Set(cmp.Or(a.dialect.extensions, "A2A-Extensions"), worker.ExtensionURI)
	}
	response, err := rest.Service{Client: a.link.Client, Name: "the worker", URL: address.String()}.Stream(ctx, request)
	if failed, ok := errors.AsType[*rest.Error](err); ok {
		var answer worker.RPCMessage
		if json.Unmarshal(a.link.Redact(failed.Body), &answer) == nil && answer.Version != "" && answer.Error != nil {
			return nil, answer.Error
		}
		if failed.Status != 0 {
			failed.Message = http.StatusText(failed.Status) // the body may quote the request, credential included
		}
	}
	return response, err
}

func (a *Adapter) readAll(body io.Reader) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(body, worker.MaxMessageBytes+1))
	if len(content) > worker.MaxMessageBytes {
		return nil, errTooLarge
	}
	return a.link.Redact(content), err
}

// fetch makes a request that the worker should answer at once.
func (a *Adapter) fetch(ctx context.Context, method string, target *url.URL, body any) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, a.link.Client.Timeout)
	defer cancel()
	response, err := a.open(ctx, target, rest.Request{Method: method, JSON: body})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return a.readAll(response.Body)
}

// request adds the tenant, which a server that hosts several agents at one address routes by.
func (a *Adapter) request(method string, params execution.Data) worker.RPCRequest {
	if a.rpc.tenant != "" {
		params["tenant"] = a.rpc.tenant
	}
	return worker.Request(1, method, params)
}

// callTask calls a method that takes a task's id and answers with the task.
func (a *Adapter) callTask(ctx context.Context, method, taskID string) (object, error) {
	answer, err := a.fetch(ctx, http.MethodPost, a.rpc.address, a.request(method, execution.Data{"id": taskID}))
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
		for data, err := range rest.Events(response.Body, worker.MaxMessageBytes) {
			if !yield(a.link.Redact(data), err) {
				return
			}
		}
	}
}
