package platform_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// mintingIAM answers in memory, because time can be skipped only where there is no socket.
type mintingIAM struct{ minted atomic.Int32 }

func (i *mintingIAM) RoundTrip(*http.Request) (*http.Response, error) {
	time.Sleep(time.Second)
	answer := httptest.NewRecorder()
	fmt.Fprintf(answer, `{"success":true,"api_key":"key-%d"}`, i.minted.Add(1))
	return answer.Result(), nil
}

func TestAKeyIsMintedOnceAndAgainBeforeItsTenMinutesAreUp(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p, err := platform.New(platform.Settings{IAMURL: "http://iam.invalid", IAMAPIKey: "key", Projection: "none"}, nil)
		require.NoError(t, err)
		p.HTTP.HTTP.Transport = &mintingIAM{}
		actor := platform.Actor{RunUID: "run", UserUID: "person"}
		expect := func(actor platform.Actor, want rest.Secret) {
			got, err := p.Credentials.Token(t.Context(), actor)
			assert.NoError(t, err)
			assert.Equal(t, string(want), string(got))
		}

		var steps sync.WaitGroup
		for range 5 {
			steps.Go(func() { expect(actor, "key-1") })
		}
		steps.Wait()
		time.Sleep(7 * time.Minute)
		expect(actor, "key-1")
		time.Sleep(90 * time.Second)
		expect(actor, "key-2")
		p.Credentials.Forget(actor)
		expect(actor, "key-3")
		expect(platform.Actor{RunUID: "run", UserUID: "another"}, "key-4")
		expect(platform.Actor{RunUID: "run"}, "")
	})
}
