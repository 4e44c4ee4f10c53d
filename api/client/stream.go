package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/url"
	"strconv"
	"time"

	"github.com/datalayer/datalayer-durable/api/wire"
)

// maxEventBytes is above the largest value that a run can publish.
const maxEventBytes = 32 << 20

// Follow yields the items of a run's stream that follow an offset, 0 being the beginning, until the run has ended.
// An outage is yielded as wire.ErrUnavailable, and if the loop goes on, so does Follow, with nothing missed or
// repeated. Any other error is the last thing yielded.
func (c *Client) Follow(ctx context.Context, uid, name string, after int) iter.Seq2[wire.Event, error] {
	return func(yield func(wire.Event, error) bool) {
		for {
			pause := time.After(pollPause)
			err := c.readStream(ctx, uid, name, after, func(event wire.Event) bool {
				after = event.Offset
				return yield(event, nil)
			})
			if err == nil || !yield(wire.Event{}, err) || !errors.Is(err, wire.ErrUnavailable) {
				return
			}
			select {
			case <-pause:
			case <-ctx.Done(): // The next request says so.
			}
		}
	}
}

// readStream returns nil once the run has ended, or take wants no more.
func (c *Client) readStream(ctx context.Context, uid, name string, after int, take func(wire.Event) bool) error {
	// The server writes a comment every 15 s, so silence means that it is gone.
	patience := c.timeout + 15*time.Second
	bounded, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(patience, cancel)
	defer silence.Stop()

	r := get("workflows", uid, "streams", name)
	r.query = url.Values{"after": {strconv.Itoa(after)}}
	outgoing, err := c.build(bounded, r)
	if err != nil {
		return err
	}
	response, err := c.http.Do(outgoing)
	if err != nil {
		return unavailable(ctx, err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return refusal(response)
	}

	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, maxEventBytes)
	fields := map[string][]byte{}
	for ; lines.Scan(); silence.Reset(patience) {
		if field, value, ok := bytes.Cut(lines.Bytes(), []byte(":")); ok {
			fields[string(field)] = bytes.Clone(bytes.TrimSpace(value))
			continue
		}
		offset, notAnItem := strconv.Atoi(string(fields["id"]))
		switch kind := string(fields["event"]); {
		case len(lines.Bytes()) > 0: // A line that was cut short.
		case kind == "end":
			return nil
		case kind == "error":
			var problem wire.Problem
			_ = json.Unmarshal(fields["data"], &problem) // It is an outage, whatever it says.
			return wire.ErrUnavailable.Withf("the stream broke off: %s", problem.Detail)
		case notAnItem == nil && !take(wire.Event{Offset: offset, Value: fields["data"]}):
			return nil
		}
		clear(fields)
	}
	if err = lines.Err(); err == nil {
		err = io.ErrUnexpectedEOF
	}
	return unavailable(ctx, err)
}
