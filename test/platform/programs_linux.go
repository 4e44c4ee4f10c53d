package platform

import "syscall"

// EndWithParent keeps a test binary that is killed, or times out, from leaving its servers behind.
func EndWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} }
