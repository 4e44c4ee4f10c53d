// Package callsite finds the place in a user's code from which the library was called.
package callsite

import (
	"fmt"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
)

// Here returns a function that gives the folder, file and line of the nearest caller outside the library.
// If this goroutine has none, the function asks otherwise, which may be nil. Only the call costs much.
func Here(otherwise func() string) func() string {
	var callers [16]uintptr
	n := runtime.Callers(2, callers[:])
	return func() string {
		for frames, more := runtime.CallersFrames(callers[:n]), true; more; {
			var frame runtime.Frame
			if frame, more = frames.Next(); !isOurs(frame.Function) {
				return fmt.Sprintf("%s:%d", path.Join(path.Base(path.Dir(frame.File)), path.Base(frame.File)), frame.Line)
			}
		}
		if otherwise != nil {
			return otherwise()
		}
		return "the start of the function"
	}
}

type marker struct{}

var module = strings.TrimSuffix(reflect.TypeFor[marker]().PkgPath(), "engine/internal/callsite")

func isOurs(function string) bool {
	return slices.ContainsFunc([]string{"runtime.", module + "durable.", module + "engine/effects.", module + "engine/exec.", module + "engine/exec/", module + "engine/internal/"},
		func(prefix string) bool { return strings.HasPrefix(function, prefix) })
}
