package proxy

import (
	"bytes"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

// delayed gives each byte of a reader the proxy's delay after it came. Bytes on their way don't hold up those that follow.
func (p *Proxy) delayed(from io.Reader) io.ReadCloser {
	if p.delay == 0 {
		return io.NopCloser(from)
	}
	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, 1024)
	p.serving.Go(func() {
		defer close(inFlight)
		for buffer := make([]byte, bufferSize); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			inFlight <- packet{bytes.Clone(buffer[:n]), time.Now().Add(p.delay)}
		}
	})
	arrived, deliver := io.Pipe()
	p.serving.Go(func() {
		for next := range inFlight {
			sleepUntil(next.due)
			_, _ = deliver.Write(next.data)
		}
		_ = deliver.Close()
	})
	return arrived
}

// sleepUntil sleeps in the kernel, since time.Sleep is up to a millisecond late in an idle process.
func sleepUntil(due time.Time) {
	for left := time.Until(due); left > 0; left = time.Until(due) {
		timeout := unix.NsecToTimeval(left.Nanoseconds())
		_, _ = unix.Select(0, nil, nil, nil, &timeout)
	}
}
