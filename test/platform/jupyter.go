package platform

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// JupyterRoute is the route of [Platform.Ingress] that leads to Jupyter.
const JupyterRoute = "/api/kernels/{rest...}"

// A kernel takes a second of CPU to start, so tests take turns with a few.
const pooledKernels = 3

var (
	sharedJupyter = sync.OnceValues(func() (jupyter.Server, error) {
		return startJupyter("--ZMQChannelsWebsocketConnection.limit_rate=False")
	})
	idleKernels = func() chan string {
		pool := make(chan string, pooledKernels)
		for range pooledKernels {
			pool <- "" // not started yet
		}
		return pool
	}()
)

// RealJupyter starts the test binary's Jupyter server on first use.
func RealJupyter(t testing.TB) jupyter.Server {
	t.Helper()
	FindProgram(t, "jupyter-server", "jupyter_server ipykernel")
	server, err := sharedJupyter()
	require.NoError(t, err)
	return server
}

// NewJupyter starts a Jupyter server that has no kernel and the default rate limits, for a test that needs one to itself.
func NewJupyter(t testing.TB, flags ...string) jupyter.Server {
	t.Helper()
	FindProgram(t, "jupyter-server", "jupyter_server ipykernel")
	server, err := startJupyter(flags...)
	require.NoError(t, err)
	return server
}

func startJupyter(flags ...string) (jupyter.Server, error) {
	port, token := FreePort(), "secret-jupyter-"+rand.Text()
	server := jupyter.NewServer(rest.NewClient(startPatience), fmt.Sprintf("http://127.0.0.1:%d", port), rest.Secret(token))
	_, err := StartProgram(func(dir string) *exec.Cmd {
		cmd := exec.Command("jupyter-server", append(flags, "--allow-root", "--ip=127.0.0.1", fmt.Sprintf("--port=%d", port),
			"--ServerApp.port_retries=0", "--KernelRestarter.time_to_dead=0.5")...)
		cmd.Env = append(os.Environ(), "JUPYTER_TOKEN="+token,
			"JUPYTER_RUNTIME_DIR="+dir, "JUPYTER_CONFIG_DIR="+dir, "JUPYTER_DATA_DIR="+dir, "IPYTHONDIR="+dir)
		return cmd
	}, func(ctx context.Context) error {
		_, err := server.Kernels(ctx)
		return err
	})
	return server, err
}

// UseJupyter puts a real kernel behind every runtime's ingress, and returns its id. No other test has the kernel
// meanwhile, but earlier ones may have left variables in it. The test must leave it idle.
func (p *Platform) UseJupyter() string {
	p.T.Helper()
	server := RealJupyter(p.T)
	id := <-idleKernels
	p.T.Cleanup(func() { idleKernels <- id })
	if id == "" || server.Do(p.T.Context(), rest.Request{Method: http.MethodGet, Path: "/api/kernels/" + id}, nil) != nil {
		var kernel jupyter.Kernel
		require.NoError(p.T, server.Do(p.T.Context(), rest.Request{Method: http.MethodPost, Path: "/api/kernels"}, &kernel))
		id = kernel.ID
	}

	p.Ingress.Handle("GET /api/kernels", Anyone, p.withRuntimeToken(func(*Request) Reply {
		return JSON(http.StatusOK, []jupyter.Kernel{{ID: id}})
	}))
	p.Ingress.Handle(JupyterRoute, Anyone, p.withRuntimeToken(func(r *Request) Reply {
		return proxy(server.URL+"/api/kernels/"+r.PathValue("rest"), "token "+string(server.Key))
	}))
	return id
}

func (p *Platform) withRuntimeToken(route Route) Route {
	return func(r *Request) Reply {
		runtime, running := p.Runtimes.Behind(r)
		switch {
		case !running:
			return Detail(http.StatusBadGateway, "no such pod")
		case r.Header.Get("Authorization") != "token "+runtime.Token:
			return r.Violation("it was not sent the runtime's token")
		default:
			return route(r)
		}
	}
}

// Notebook is a Python notebook of code cells, each with a stale output. A first line such as #parameters is a cell's tag too.
func Notebook(sources ...string) Object {
	cells := []Object{}
	for i, source := range sources {
		metadata := Object{}
		if tag, tagged := strings.CutPrefix(source, "#"); tagged {
			tag, _, _ = strings.Cut(tag, "\n")
			metadata["tags"] = []string{tag}
		}
		cells = append(cells, Object{
			"cell_type": "code", "id": fmt.Sprint("cell-", i), "source": source, "metadata": metadata,
			"execution_count": 99, "outputs": []Object{{"output_type": "stream", "name": "stdout", "text": "stale"}},
		})
	}
	kernel := Object{"name": "python3", "display_name": "Python 3", "language": "python"}
	return Object{"nbformat": 4, "nbformat_minor": 5, "metadata": Object{"kernelspec": kernel}, "cells": cells}
}
