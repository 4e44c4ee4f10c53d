package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

// EffectsFile is where the workers of a folder log their effects.
func EffectsFile(dir string) string { return filepath.Join(dir, "effects.tsv") }

// Process is a worker, as its parent sees it.
type Process struct {
	Config
	process *os.Process
	rpc     *rpc.Client
	exited  chan struct{}
	exitErr error
}

// Start starts a worker, without waiting for it to be ready. It exits when its parent does.
func Start(config Config) (*Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	config.Name = cmp.Or(config.Name, config.Process)
	if config.Queues == nil {
		config.Queues = map[string]durable.Queue{workload.MainQueue: {}, workload.LimitedQueue: {Limits: workload.Limits}}
	}
	encoded, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	p := &Process{Config: config, exited: make(chan struct{})}
	log, err := os.Create(p.LogFile())
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(cmp.Or(config.Binary, self))
	cmd.Env = append(append(os.Environ(), config.Env...), configVariable+"="+string(encoded), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	cmd.Stderr = log
	// The kernel hangs up on a frozen process whose group has lost its parent.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	requests, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	replies, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p.process, p.rpc = cmd.Process, rpc.NewClient(pipes{replies, requests})
	go func() {
		defer close(p.exited)
		p.exitErr = cmd.Wait()
	}()
	return p, nil
}

// LogFile holds the process's standard error.
func (p *Process) LogFile() string { return filepath.Join(p.Dir, p.Process+".log") }

// Ready waits until the worker has started.
func (p *Process) Ready(ctx context.Context) error {
	_, err := ask[bool](ctx, p, "Service.Ready", true)
	return err
}

// Call implements [workload.Caller].
func (p *Process) Call(ctx context.Context, call workload.Call) (workload.Answer, error) {
	return ask[workload.Answer](ctx, p, "Service.Call", call)
}

func ask[T any](ctx context.Context, p *Process, method string, request any) (none T, err error) {
	var reply T
	done := make(chan error, 1)
	// Even sending blocks, once a frozen process's pipe is full.
	go func() { done <- p.rpc.Call(method, request, &reply) }()
	select {
	case err := <-done:
		return reply, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// signal does nothing to a process that has exited.
func (p *Process) signal(signal os.Signal) { _ = p.process.Signal(signal) }

// Freeze sends SIGSTOP.
func (p *Process) Freeze() { p.signal(syscall.SIGSTOP) }

// Thaw sends SIGCONT.
func (p *Process) Thaw() { p.signal(syscall.SIGCONT) }

// OpenGate lets gated steps go on, from now on. A frozen process does so the moment it thaws.
func (p *Process) OpenGate() { p.signal(gateSignal) }

// Drain sends SIGTERM, which begins a graceful stop.
func (p *Process) Drain() { p.signal(syscall.SIGTERM) }

// Kill sends SIGKILL, and waits for the exit.
func (p *Process) Kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

// Exited is closed when the process has exited.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Stop drains the worker, and returns an error unless it exits cleanly before ctx ends.
func (p *Process) Stop(ctx context.Context) error {
	p.Drain()
	select {
	case <-p.exited:
	case <-ctx.Done():
		p.signal(syscall.SIGQUIT) // Leaves its stacks in the log.
		p.Thaw()
		<-p.exited
		return fmt.Errorf("worker %s did not stop in time", p.Process)
	}
	if p.exitErr != nil {
		return fmt.Errorf("worker %s: %w", p.Process, p.exitErr)
	}
	return nil
}
