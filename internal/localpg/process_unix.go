//go:build unix

package localpg

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// detach gives cmd its own process group, so that Ctrl-C reaches only the
// owner, which still needs the database while it stops.
func detach(cmd *exec.Cmd, as *account) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if as != nil {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(as.uid), Gid: uint32(as.gid)}
	}
}

func lockDir(dir string) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("%s is in use by another process; stop that one or choose another folder: %w", dir, err)
	}
	return file, nil
}
