package platform

import "syscall"

// endWithParent keeps a test binary that is killed, or times out, from leaving its servers behind.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} }
