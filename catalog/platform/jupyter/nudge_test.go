package jupyter

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

func TestANudgeThatWasSeenWholeMeansThatSomethingElseWasSwallowed(t *testing.T) {
	t.Parallel()
	for broadcasts, want := range map[string]bool{
		"ours:busy ours:idle":                                     false,
		"s_1:idle s_2:busy s_2:idle ours:busy ours:idle":          false,
		"s_1:busy s_1:idle s_2:busy s_2:idle ours:busy ours:idle": true,
	} {
		check := nudgeCheck{until: "ours", session: "s", busy: map[string]bool{}}
		var over, lost bool
		for broadcast := range strings.FieldsSeq(broadcasts) {
			assert.False(t, over)
			over, lost = check.see(statusOf(broadcast))
		}
		assert.Equal(t, []bool{true, want}, []bool{over, lost}, broadcasts)
	}
}

// statusOf makes a broadcast of "request:state".
func statusOf(broadcast string) message {
	parent, state, _ := strings.Cut(broadcast, ":")
	return message{Header: header{Type: "status"}, Parent: header{ID: parent}, Content: json.RawMessage(`{"execution_state":"` + state + `"}`)}
}

// checkedCell has just been attached to, with a replay that began at its marker.
func checkedCell() *Running {
	cell := Server{}.Track(Record{Request: "cell", Begun: true}, Limits{Total: 1000, Text: 1000})
	cell.nudges, cell.inquiry = &nudgeCheck{until: "ours", session: "s", busy: map[string]bool{}}, &inquiry{id: "inquiry"}
	return cell
}

func TestASwallowedOutputIsMarkedThoughTheInquiryIsAnsweredFirst(t *testing.T) {
	t.Parallel()
	session, cell := &Session{messages: make(chan message, 8)}, checkedCell()
	for _, m := range []message{
		{Header: header{Type: "execute_reply"}, Parent: header{ID: "cell"}, Content: json.RawMessage(`{"status":"ok"}`)},
		statusOf("cell:idle"), statusOf("s_1:busy"), statusOf("s_1:idle"),
		{Header: header{Type: "execute_reply"}, Parent: header{ID: "inquiry"}, Content: json.RawMessage(`{}`)},
		statusOf("inquiry:idle"), statusOf("ours:idle"),
	} {
		session.messages <- m
	}
	require.NoError(t, session.Follow(t.Context(), cell, nil))
	assert.True(t, cell.Record().Gap)
}

func TestASecondHandOverDoesNotHideWhatTheFirstLost(t *testing.T) {
	t.Parallel()
	// The broadcasts are late, so a client that has left by then doesn't get them.
	peer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ws, err := new(websocket.Upgrader).Upgrade(w, r, nil)
		if !assert.NoError(t, err) {
			return
		}
		defer ws.Close()
		defer time.AfterFunc(100*time.Millisecond, func() {
			for _, broadcast := range []string{"s_1:busy", "s_1:idle", "ours:idle"} {
				_ = ws.WriteJSON(statusOf(broadcast))
			}
		}).Stop()
		for err == nil {
			_, _, err = ws.ReadMessage()
		}
	}))
	defer peer.Close()
	server := NewServer(&rest.Client{Timeout: time.Minute}, peer.URL, "")
	session, err := server.open(t.Context(), "k", Link{Session: "s"})
	require.NoError(t, err)
	cell := checkedCell()
	session.Detach(t.Context(), cell)
	assert.True(t, cell.Record().Gap)
}
