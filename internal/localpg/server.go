package localpg

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	loopback     = "127.0.0.1"
	pollInterval = 20 * time.Millisecond
	// busyPatience is how long a start waits for an earlier server to let go of the data or the port.
	busyPatience = 30 * time.Second
)

// watchdog waits for its standard input to close, which happens when the owner
// dies. It then stops the server ($1) and removes a throwaway folder ($2).
const watchdog = `read _; kill -INT "$1"; if [ -n "$2" ]; then sleep 5; rm -rf "$2"; fi`

type server struct {
	process *os.Process
	exited  chan struct{}
}

// Stop shuts the server down cleanly, dropping its connections, and keeps its data.
func (c *Cluster) Stop() { c.end(syscall.SIGINT) }

// Kill crashes the server with SIGKILL and keeps its data.
func (c *Cluster) Kill() { c.end(syscall.SIGKILL) }

// Restart starts the server again on the same port, stopping it first if it is running.
func (c *Cluster) Restart(ctx context.Context) error {
	c.Stop()
	return c.launch(ctx, false)
}

func (c *Cluster) end(signal os.Signal) {
	if c.server == nil {
		return
	}
	_ = c.server.process.Signal(signal) // It may have exited already.
	<-c.server.exited
	c.server = nil
}

func (c *Cluster) launch(ctx context.Context, pickPort bool) error {
	giveUp := time.Now().Add(busyPatience)
	for {
		if pickPort {
			// Below the ephemeral range, so no outgoing connection takes it during a restart.
			c.port = 20000 + rand.IntN(12000)
		}
		if err := c.spawn(); err != nil {
			return err
		}
		if c.awaitReady(ctx) {
			return nil
		}
		c.Stop()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		log, _ := os.ReadFile(c.logPath())
		if !isBusy(string(log)) || time.Now().After(giveUp) {
			return fmt.Errorf("postgres exited: %s", log)
		}
		time.Sleep(5 * pollInterval)
	}
}

func isBusy(log string) bool {
	return strings.Contains(log, `lock file "postmaster.pid"`) ||
		strings.Contains(log, "pre-existing shared memory block") ||
		strings.Contains(log, "could not bind")
}

func (c *Cluster) logPath() string { return filepath.Join(c.dir, "postgres.log") }

func (c *Cluster) spawn() error {
	log, err := os.Create(c.logPath())
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := c.Command(context.Background(), "postgres", "-h", loopback, "-c", "unix_socket_directories=")
	cmd.Args = append(cmd.Args, "-p", strconv.Itoa(c.port), "-D", filepath.Join(c.dirSeenBy(cmd), "data"))
	for name, value := range c.settings {
		cmd.Args = append(cmd.Args, "-c", name+"="+value)
	}
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	dog, err := c.watch(cmd.Process.Pid)
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return fmt.Errorf("start the watchdog: %w", err)
	}
	s := &server{process: cmd.Process, exited: make(chan struct{})}
	c.server = s
	go func() {
		defer close(s.exited)
		_ = cmd.Wait()
		_ = dog.Process.Kill()
		_ = dog.Wait()
	}()
	return nil
}

func (c *Cluster) watch(pid int) (*exec.Cmd, error) {
	remove := ""
	if c.throwaway {
		remove = c.dir
	}
	dog := exec.Command("/bin/sh", "-c", watchdog, "localpg-watchdog", strconv.Itoa(pid), remove)
	detach(dog, nil)
	if _, err := dog.StdinPipe(); err != nil { // Held open by dog until Wait.
		return nil, err
	}
	return dog, dog.Start()
}

// awaitReady watches postmaster.pid as pg_ctl does: its first line is the
// server's pid and its eighth the server's state.
func (c *Cluster) awaitReady(ctx context.Context) bool {
	pid := strconv.Itoa(c.server.process.Pid)
	for {
		content, _ := os.ReadFile(filepath.Join(c.DataDir(), "postmaster.pid"))
		if lines := strings.Split(string(content), "\n"); len(lines) >= 8 && lines[0] == pid && strings.TrimSpace(lines[7]) == "ready" {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-c.server.exited:
			return false
		case <-time.After(pollInterval):
		}
	}
}
