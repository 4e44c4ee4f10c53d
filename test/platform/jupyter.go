package platform

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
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
	sharedJupyter = sync.OnceValues(startJupyter)
	idleKernels   = func() chan string {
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

// NewJupyter starts a Jupyter server that has no kernel, for a test that needs one to itself.
func NewJupyter(t testing.TB) jupyter.Server {
	t.Helper()
	FindProgram(t, "jupyter-server", "jupyter_server ipykernel")
	server, err := startJupyter()
	require.NoError(t, err)
	return server
}

func startJupyter() (jupyter.Server, error) {
	port, token := FreePort(), "secret-jupyter-"+rand.Text()
	server := jupyter.NewServer(rest.NewClient(startPatience), fmt.Sprintf("http://127.0.0.1:%d", port), rest.Secret(token))
	_, err := StartProgram(func(dir string) *exec.Cmd {
		cmd := exec.Command("jupyter-server", "--allow-root", "--ip=127.0.0.1", fmt.Sprintf("--port=%d", port),
			"--ServerApp.port_retries=0", "--ZMQChannelsWebsocketConnection.limit_rate=False", "--KernelRestarter.time_to_dead=0.5")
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
