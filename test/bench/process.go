package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"time"
)

// helper is a role that a trial gives to another process. It calls serve once it is ready, with anything that the
// trial must know. serve returns when the trial has no more use for it.
type helper func(ctx context.Context, database string, serve func(address string) error) error

func helpers() map[string]helper {
	return map[string]helper{workerRole: serveAsWorker, restateWorkerRole: serveAsRestateWorker, proxyRole: serveAsProxy}
}

// interruptible is a command that is given time to clean up when ctx ends.
func interruptible(ctx context.Context, program string, arguments ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, arguments...)
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) }
	command.WaitDelay = 10 * time.Second
	command.Stderr = os.Stderr
	return command
}

// self is this program, with the same flags, as one trial or helper.
func self(ctx context.Context, role, database string, flags ...string) *exec.Cmd {
	own := []string{"-trial", role, "-database", database, "-postmaster", strconv.Itoa(*postmaster)}
	return interruptible(ctx, os.Args[0], slices.Concat(os.Args[1:], own, flags)...)
}

// startHelper returns once the helper is ready. It writes a CPU profile only if its own flags ask for one.
func startHelper(ctx context.Context, role, database string, flags ...string) (address string, stop func(), err error) {
	command := self(ctx, role, database, append([]string{"-cpuprofile="}, flags...)...)
	input, _ := command.StdinPipe()
	output, _ := command.StdoutPipe()
	if err := command.Start(); err != nil {
		return "", nil, err
	}
	stop = func() { _ = input.Close(); _ = command.Wait() }
	if address, err = bufio.NewReader(output).ReadString('\n'); err != nil {
		stop()
		return "", nil, fmt.Errorf("the %s did not start: %w", role, err)
	}
	metered[command.Process.Pid] = role
	return strings.TrimSpace(address), stop, nil
}

// serveUntilStopped is the helper's end of startHelper.
func serveUntilStopped(address string) error {
	if _, err := fmt.Println(address); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

// profiled calls run, under the CPU profiler if -cpuprofile names a file.
func profiled(run func() error) error {
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return run()
}
