package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"
)

const restateProgram = "restate-server"

func restateInstalled() bool {
	_, err := exec.LookPath(restateProgram)
	return err == nil
}

// startRestate starts a server on loopback with an empty store, registers a worker, and returns the URL for calls.
func startRestate(ctx context.Context, worker string) (address string, stop func(), err error) {
	addresses, err := freeAddresses(3)
	if err != nil {
		return "", nil, err
	}
	node, admin, ingress := addresses[0], addresses[1], addresses[2]
	dir, err := os.MkdirTemp("", "restate")
	if err != nil {
		return "", nil, err
	}
	running, end := context.WithCancelCause(ctx)
	command := interruptible(running, restateProgram, "--no-logo", "--base-dir", dir, "--listen-mode", "tcp")
	command.Stdout = os.Stderr
	command.Env = append(os.Environ(),
		"RESTATE_BIND_IP=127.0.0.1", "RESTATE_BIND_ADDRESS="+node, "RESTATE_ADVERTISED_ADDRESS=http://"+node,
		"RESTATE_ADMIN__BIND_ADDRESS="+admin, "RESTATE_INGRESS__BIND_ADDRESS="+ingress,
		"RESTATE_DISABLE_TELEMETRY=true",
		// Without a network, octocrab would report the failure of the check for a newer release.
		"RESTATE_LOG_FILTER=error,octocrab=off",
		// Its default of 24 is slower on a few cores.
		"RESTATE_DEFAULT_NUM_PARTITIONS="+strconv.Itoa(runtime.NumCPU()))
	ended := make(chan struct{})
	stop = func() { end(nil); <-ended; _ = os.RemoveAll(dir) }
	if err = command.Start(); err != nil {
		close(ended)
	} else {
		metered[command.Process.Pid] = "server"
		go func() {
			defer close(ended)
			_ = command.Wait()
			end(fmt.Errorf("it ended with %s", command.ProcessState))
		}()
		err = register(running, "http://"+admin, "http://"+ingress, worker)
	}
	if err != nil {
		stop()
		return "", nil, err
	}
	return "http://" + ingress, stop, nil
}

// register returns once the server knows the worker's handlers.
func register(ctx context.Context, admin, ingress, worker string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		err := request(ctx, http.MethodPost, admin+"/deployments", fmt.Sprintf(`{"uri":%q}`, worker))
		if err == nil {
			err = request(ctx, http.MethodGet, ingress+"/restate/health", "")
		}
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w, after %w", context.Cause(ctx), err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func request(ctx context.Context, method, url, body string) error {
	r, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	r.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s answered %d: %s", url, response.StatusCode, answer)
	}
	return err
}

func freeAddresses(n int) (addresses []string, err error) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer func() { _ = listener.Close() }() // Not before the others are taken, so that they differ.
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}
