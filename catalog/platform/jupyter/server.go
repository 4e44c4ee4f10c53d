// Package jupyter runs code on a Jupyter server's kernels, and reads and writes notebooks.
package jupyter

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// Server is a Jupyter server.
type Server struct{ rest.Service }

// NewServer is the server at a base URL, such as a runtime's ingress.
func NewServer(client *rest.Client, baseURL string, token rest.Secret) Server {
	return Server{rest.Service{
		Client: client, Name: "Jupyter", Setting: "the runtime's ingress",
		URL: strings.TrimRight(baseURL, "/"), Key: token, KeyScheme: "token",
	}}
}

var pagePath = regexp.MustCompile(`/(lab|tree)(/(tree|workspaces)/.*)?/?$`)

// FromURL reads a URL as Jupyter prints it, such as http://localhost:8888/lab?token=abc.
func FromURL(client *rest.Client, printed rest.Secret) (Server, error) {
	parsed, err := url.Parse(strings.TrimSpace(string(printed)))
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return Server{}, errors.New("must be a URL such as http://localhost:8888/?token=TOKEN")
	}
	base := parsed.Scheme + "://" + parsed.Host + pagePath.ReplaceAllString(parsed.EscapedPath(), "")
	return NewServer(client, base, rest.Secret(parsed.Query().Get("token"))), nil
}

// Kernel is a running kernel.
type Kernel struct {
	ID          string `json:"id"`
	Connections int    `json:"connections"`
	State       string `json:"execution_state"`
}

// Kernels lists the running kernels.
func (s Server) Kernels(ctx context.Context) (kernels []Kernel, err error) {
	err = s.Do(ctx, rest.Request{Method: http.MethodGet, Path: "/api/kernels"}, &kernels)
	return kernels, err
}

// Kernel describes one kernel.
func (s Server) Kernel(ctx context.Context, id string) (kernel Kernel, err error) {
	err = s.Do(ctx, rest.Request{Method: http.MethodGet, Path: rest.Path("/api/kernels/%s", id)}, &kernel)
	return kernel, err
}

// privatePrefix begins the id of a kernel that was started for one run, so that no session takes it for its own.
const privatePrefix = "d07ab1e0-"

// PrivateKernelID is the id of the kernel that is started for the run which name identifies.
func PrivateKernelID(name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s%x-%x-%x-%x", privatePrefix, sum[:2], sum[2:4], sum[4:6], sum[6:12])
}

// SessionKernel returns the oldest kernel that is not one run's own, or nothing. That stays the same whoever connects.
func (s Server) SessionKernel(ctx context.Context) (string, error) {
	kernels, err := s.Kernels(ctx) // in the order of their starts
	for _, kernel := range kernels {
		if !strings.HasPrefix(kernel.ID, privatePrefix) {
			return kernel.ID, nil
		}
	}
	return "", err
}

// KernelNames lists the kinds of kernel that the server can start.
func (s Server) KernelNames(ctx context.Context) ([]string, error) {
	var answer struct {
		Specs map[string]struct{} `json:"kernelspecs"`
	}
	err := s.Do(ctx, rest.Request{Method: http.MethodGet, Path: "/api/kernelspecs"}, &answer)
	return slices.Sorted(maps.Keys(answer.Specs)), err
}

// StartKernel starts a kernel of a kind, or of the default one, and returns its id. With an id it is safe to repeat,
// unless the server is too old to take one. A kernel with an id works in the server's root folder.
func (s Server) StartKernel(ctx context.Context, name, id string) (string, error) {
	body := struct {
		Name string `json:"name,omitempty"`
		ID   string `json:"kernel_id,omitempty"`
		// Without a path, even an empty one, the kernel would work wherever the server happened to be started.
		Path *string `json:"path,omitempty"`
	}{Name: name, ID: id}
	if id != "" {
		body.Path = new("")
	}
	var started Kernel
	err := s.Do(ctx, rest.Request{Method: http.MethodPost, Path: "/api/kernels", JSON: body}, &started)
	return started.ID, err
}

// ShutDown ends a kernel, if there is one.
func (s Server) ShutDown(ctx context.Context, id string) error {
	if err := s.Do(ctx, rest.Request{Method: http.MethodDelete, Path: rest.Path("/api/kernels/%s", id)}, nil); !rest.IsNotFound(err) {
		return err
	}
	return nil
}

// Interrupt stops whatever the kernel is computing.
func (s Server) Interrupt(ctx context.Context, kernelID string) error {
	return s.Do(ctx, rest.Request{Method: http.MethodPost, Path: rest.Path("/api/kernels/%s/interrupt", kernelID)}, nil)
}

// KernelGone reports whether the server says that it has no such kernel. Not answering is not saying so.
func (s Server) KernelGone(ctx context.Context, kernelID string) bool {
	err := s.Do(ctx, rest.Request{Method: http.MethodGet, Path: rest.Path("/api/kernels/%s", kernelID), Once: true}, nil)
	failed, ok := errors.AsType[*rest.Error](err)
	return ok && failed.Status == http.StatusNotFound && json.Valid(failed.Body)
}
