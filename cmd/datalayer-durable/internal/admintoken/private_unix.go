//go:build unix

package admintoken

import (
	"io/fs"
	"os"
	"syscall"
)

func isPrivate(folder fs.FileInfo) bool {
	stat, ok := folder.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Getuid() && folder.Mode().Perm()&0o022 == 0
}
