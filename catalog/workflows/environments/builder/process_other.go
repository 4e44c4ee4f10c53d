//go:build !linux

package builder

import (
	"os/exec"
	"syscall"
)

// runSupervised runs the command, and leaves it to stop the tools it started.
func runSupervised(cmd *exec.Cmd) error {
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd.Run()
}
