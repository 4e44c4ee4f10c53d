package platform

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const startPatience = 3 * time.Minute

var started struct {
	sync.Mutex
	stops []func()
}

// Stop ends the real programs that tests started. Call it from TestMain, after the tests.
func Stop() {
	started.Lock()
	defer started.Unlock()
	for _, stop := range started.stops {
		stop()
	}
	started.stops = nil
}

// FindProgram returns a program's path. If it is not on PATH the test is skipped, except in CI, where it fails.
func FindProgram(t testing.TB, name, condaPackages string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err == nil {
		return path
	}
	advice := fmt.Sprintf("%s is not on PATH; get it with: micromamba create -p ./tools -c conda-forge %s, and add ./tools/bin to PATH", name, condaPackages)
	if strings.EqualFold(os.Getenv("CI"), "true") {
		t.Fatal(advice)
	}
	t.Skip(advice)
	return ""
}

// Program is a server that lives until [Stop].
type Program struct {
	// Dir is its own temporary folder.
	Dir string

	exited chan struct{}
}

// StartProgram starts the command that prepare makes, and returns once ready has succeeded.
func StartProgram(prepare func(dir string) *exec.Cmd, ready func(ctx context.Context) error) (*Program, error) {
	dir, err := os.MkdirTemp("", "durable-test-")
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, "output.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := prepare(dir)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = dir, log, log, EndWithParent()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	program := &Program{Dir: dir, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(program.exited)
	}()
	started.Lock()
	started.stops = append(started.stops, func() { program.stop(cmd.Process) })
	started.Unlock()

	if err := program.await(ready); err != nil {
		output, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("starting %s: %w\n%s", cmd.Path, err, output[max(0, len(output)-4000):])
	}
	return program, nil
}

func (p *Program) await(ready func(ctx context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), startPatience)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil || ctx.Err() != nil {
			return err
		}
		select {
		case <-p.exited:
			return fmt.Errorf("it exited: %w", err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// stop asks first, so that Jupyter ends its kernels.
func (p *Program) stop(process *os.Process) {
	_ = process.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(3 * time.Second):
		_ = process.Kill()
		<-p.exited
	}
	_ = os.RemoveAll(p.Dir)
}

// FreePort finds a port such that it, and each offset from it, is free. It stays below the range that the system
// hands to outgoing connections, which could take a port before the program binds it.
func FreePort(offsets ...int) int {
	for port := 20000 + int(time.Now().UnixNano()/1000%10000); ; port++ {
		free := isFree(port)
		for _, offset := range offsets {
			free = free && isFree(port+offset)
		}
		if free {
			return port
		}
	}
}

func isFree(port int) bool {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	return err == nil && listener.Close() == nil
}
