// Package jupyter runs code on a Jupyter server's kernels, and reads and writes notebooks.
package jupyter

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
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
}

// Kernels lists the running kernels.
func (s Server) Kernels(ctx context.Context) (kernels []Kernel, err error) {
	err = s.Do(ctx, rest.Request{Method: http.MethodGet, Path: "/api/kernels"}, &kernels)
	return kernels, err
}

// PickKernel returns the first kernel that nobody is connected to, else the first. It starts one only if there is none.
func (s Server) PickKernel(ctx context.Context) (string, error) {
	kernels, err := s.Kernels(ctx)
	if err != nil {
		return "", err
	}
	for _, kernel := range kernels {
		if kernel.Connections == 0 {
			return kernel.ID, nil
		}
	}
	if len(kernels) > 0 {
		return kernels[0].ID, nil
	}
	var started Kernel
	err = s.Do(ctx, rest.Request{Method: http.MethodPost, Path: "/api/kernels", JSON: struct{}{}}, &started)
	return started.ID, err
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
