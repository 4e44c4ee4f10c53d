package deeper

import "time"

func Stamp() int64 { return now().Unix() }

func now() time.Time { return time.Now() }
