package builder

import (
	"os/exec"
	"runtime"
	"syscall"
)

// runSupervised runs the command in a process group of its own, so that the tools it started stop with it.
func runSupervised(cmd *exec.Cmd) error {
	// Pdeathsig tells the builder that its worker was killed. It is tied to the thread that forked.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	if err := cmd.Start(); err != nil {
		return err
	}
	defer syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) //nolint:errcheck // the group is usually empty by now
	return cmd.Wait()
}
