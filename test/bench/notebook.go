package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const notebookCells = 200

// notebookComparison times each side's command from its start to its exit, which includes starting and ending a kernel.
// Our server and its Jupyter are running already, as they would be.
func notebookComparison() comparison {
	return comparison{
		name: "notebook", unit: fmt.Sprintf("seconds for %d small cells", notebookCells), lowerIsBetter: true, extra: true,
		sides: []side{{"ours", timeNotebook(ourNotebookCommand)}, {"papermill", timeNotebook(papermillCommand)}},
	}
}

// A notebookCommand prepares the command line that runs in.ipynb into out.ipynb. What it starts lasts until stop.
type notebookCommand func(ctx context.Context, site *notebookSite, database string) ([]string, error)

// notebookSite is a folder, and the servers that run in it.
type notebookSite struct {
	dir     string
	servers []*exec.Cmd
}

func (s *notebookSite) command(ctx context.Context, line ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, line[0], line[1:]...)
	command.Dir, command.Env = s.dir, os.Environ()
	for _, name := range []string{"JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"} {
		command.Env = append(command.Env, name+"="+s.dir)
	}
	return command
}

// serve starts a server, and returns once a URL answers 200.
func (s *notebookSite) serve(ctx context.Context, ready string, environment []string, line ...string) error {
	server := s.command(ctx, line...)
	server.Env = append(server.Env, environment...)
	if err := server.Start(); err != nil {
		return err
	}
	s.servers = append(s.servers, server)
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	return until(ctx, func() (bool, error) {
		time.Sleep(100 * time.Millisecond)
		answer, err := http.Get(ready) //nolint:gosec,noctx // a server of our own, on loopback
		return err == nil && answer.Body.Close() == nil && answer.StatusCode == http.StatusOK, nil
	})
}

func (s *notebookSite) close() {
	for _, server := range s.servers {
		_ = server.Process.Signal(syscall.SIGTERM)
		_ = server.Wait()
	}
	_ = os.RemoveAll(s.dir)
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port, listener.Close()
}

func papermillCommand(context.Context, *notebookSite, string) ([]string, error) {
	return []string{"papermill", "in.ipynb", "out.ipynb"}, nil
}

func ourNotebookCommand(ctx context.Context, site *notebookSite, database string) ([]string, error) {
	binary, key := filepath.Join(site.dir, "datalayer-durable"), rand.Text()
	if output, err := exec.CommandContext(ctx, "go", "build", "-C", "../..", "-o", binary, "./cmd/datalayer-durable").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	jupyter := "http://127.0.0.1:" + port
	err = site.serve(ctx, jupyter+"/api", []string{"JUPYTER_TOKEN=" + key}, "jupyter-server", "--allow-root", "--ip=127.0.0.1", "--port="+port)
	if err != nil {
		return nil, err
	}
	if port, err = freePort(); err != nil {
		return nil, err
	}
	api := "http://127.0.0.1:" + port
	err = site.serve(ctx, api+"/api/durable/readyz", []string{
		"DATALAYER_DURABLE_DATABASE_URL=" + database, "DATALAYER_DURABLE_JUPYTER_URL=" + jupyter + "/?token=" + key,
		"DATALAYER_DURABLE_BIND=127.0.0.1", "DATALAYER_DURABLE_PORT=" + port, "DATALAYER_DURABLE_ADMIN_PORT=0",
		"DATALAYER_DURABLE_PROJECTION=none", "DATALAYER_MCP_SERVER_API_KEY=" + key,
	}, binary, "serve")
	return []string{binary, "notebook", "in.ipynb", "-o", "out.ipynb", "--url", api, "--key", key}, err
}

func timeNotebook(prepare notebookCommand) func(context.Context, string) (figures, error) {
	return func(ctx context.Context, database string) (_ figures, err error) {
		site := &notebookSite{}
		if site.dir, err = os.MkdirTemp("", "bench-notebook-"); err != nil {
			return nil, err
		}
		defer site.close()
		if err := writeSmallCells(filepath.Join(site.dir, "in.ipynb")); err != nil {
			return nil, err
		}
		line, err := prepare(ctx, site, database)
		if err != nil {
			return nil, err
		}
		began := time.Now()
		if output, err := site.command(ctx, line...).CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%w: %s", err, output)
		}
		took := time.Since(began)
		return figures{"": took.Seconds()}, checkSmallCells(filepath.Join(site.dir, "out.ipynb"))
	}
}

func writeSmallCells(path string) error {
	type object = map[string]any
	var cells []object
	for i := range notebookCells {
		cells = append(cells, object{
			"cell_type": "code", "id": fmt.Sprint("cell-", i), "metadata": object{}, "outputs": []object{}, "execution_count": nil,
			"source": fmt.Sprintf("x = %d\nprint(x * x)", i),
		})
	}
	kernel := object{"name": "python3", "display_name": "Python 3", "language": "python"}
	content, err := json.Marshal(object{"nbformat": 4, "nbformat_minor": 5, "metadata": object{"kernelspec": kernel}, "cells": cells})
	if err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o600)
}

func checkSmallCells(path string) error {
	var executed struct {
		Cells []struct {
			Outputs []struct{ Text any }
		}
	}
	content, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(content, &executed)
	}
	if err != nil || len(executed.Cells) != notebookCells {
		return fmt.Errorf("the executed notebook has %d cells: %w", len(executed.Cells), err)
	}
	for i, cell := range executed.Cells {
		// Text is a string, or a list of lines.
		if printed := strings.Trim(fmt.Sprint(cell.Outputs), "[]{} \n"); printed != fmt.Sprint(i*i) {
			return fmt.Errorf("cell %d printed %q", i, printed)
		}
	}
	return nil
}
