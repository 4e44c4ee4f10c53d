//go:build !linux

package platform

import "syscall"

// EndWithParent does nothing but on Linux.
func EndWithParent() *syscall.SysProcAttr { return nil }
