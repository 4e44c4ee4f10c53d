//go:build !unix

package admintoken

import "io/fs"

// On Windows each user has a temporary folder of their own.
func isPrivate(fs.FileInfo) bool { return true }
