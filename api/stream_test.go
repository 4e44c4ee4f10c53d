package api_test

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
)

func (s site) say(word string) {
	s.t.Helper()
	ok[wire.Ack](s.t, s.post("/v1/workflows/a/signal", `{"name": "say", "payload": "`+word+`"}`))
}

func nextEvent(t *testing.T, events *bufio.Reader) (event string) {
	t.Helper()
	for {
		line, err := events.ReadString('\n')
		require.NoError(t, err)
		if line == "\n" && event != "" {
			return event
		}
		if line != "\n" && !strings.HasPrefix(line, ":") {
			event += line
		}
	}
}

func TestAStreamArrivesLiveAndResumesAfterTheLastEventID(t *testing.T) {
	onBothStores(t, func(t *testing.T, s site) {
		s.start("Chat", "a")
		refused(t, s.get("/v1/workflows/a/state/heard"), http.StatusNotFound, `no state named "heard"`)
		resp := s.open(http.MethodGet, "/v1/workflows/a/streams/words", nil)
		defer resp.Body.Close()
		assert.Equal(t, "text/event-stream", resp.Header.Get("Content-Type"))
		events := bufio.NewReader(resp.Body)

		s.say("one")
		assert.Equal(t, "id: 1\ndata: \"one\"\n", nextEvent(t, events))
		s.say(`two\n\nlines`)
		const second, end = "id: 2\ndata: \"two\\n\\nlines\"\n", "event: end\ndata: {}\n"
		assert.Equal(t, second, nextEvent(t, events))
		assert.JSONEq(t, `{"name": "heard", "value": 2}`, s.get("/v1/workflows/a/state/heard").body)
		s.say("bye")
		assert.Equal(t, end, nextEvent(t, events))

		rest := ":\n\n" + second + "\n" + end + "\n"
		assert.Equal(t, rest, s.get("/v1/workflows/a/streams/words?after=1").body)
		assert.Equal(t, rest, s.with("Last-Event-ID", "1").get("/v1/workflows/a/streams/words?after=0").body)
		refused(t, s.with("Last-Event-ID", "x").get("/v1/workflows/a/streams/words"), http.StatusUnprocessableEntity, "Last-Event-ID")
	})
}

func TestAStreamCutShortByAStopHasNoEndEvent(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("Chat", "a")
	resp := s.open(http.MethodGet, "/v1/workflows/a/streams/words", nil)
	defer resp.Body.Close()
	s.server.Close()
	rest, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Equal(t, ":\n\n", string(rest))
}
