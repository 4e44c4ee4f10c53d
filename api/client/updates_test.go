package client_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/client"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/account"
)

func TestTheClientTellsAnUpdatesOutcomesApart(t *testing.T) {
	t.Parallel()
	const uid = "a/b c?d#100%"
	ctx, c := t.Context(), connect(t, serve(t, apiOf(t, newShop(t).backend)), key)
	answer, err := c.OrStart("Account", account.Balance{Amount: 100}).Update(ctx, uid, "withdraw", 70, "")
	require.NoError(t, err)
	left, err := client.Reply[int](answer)
	require.NoError(t, err)
	assert.Equal(t, 30, left)

	_, err = c.Update(ctx, uid, "withdraw", 70, "")
	require.ErrorIs(t, err, client.ErrRefused)
	require.ErrorIs(t, err, durable.ErrInvalid)
	require.NotErrorIs(t, err, wire.ErrInvalid)
	_, err = c.Update(ctx, uid, "withdraw", 0, "")
	require.ErrorIs(t, err, wire.ErrConflict)

	run, err := c.Again().Start(ctx, "Account", uid, nil)
	require.NoError(t, err)
	assert.Contains(t, run.Previous, uid+"~")
	_, err = c.Update(ctx, uid, "withdraw", -1, "")
	require.ErrorIs(t, err, client.ErrStalled)
}

func TestAnUpdateOutlastsItsWaitAndAnOutage(t *testing.T) {
	t.Parallel()
	var updates atomic.Int32
	var c *client.Client
	handler := apiOf(t, newShop(t).backend)
	c = connect(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/update") && updates.Add(1) == 2 {
			assert.NoError(t, c.Resume(context.Background(), "ann"))
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		handler.ServeHTTP(w, r)
	})), key)
	_, err := c.Start(t.Context(), "Account", "ann", account.Balance{Amount: 100})
	require.NoError(t, err)
	require.NoError(t, c.Pause(t.Context(), "ann"))

	answer, err := c.Update(t.Context(), "ann", "withdraw", 10, "")
	require.NoError(t, err)
	assert.JSONEq(t, "90", string(answer.Reply))
	assert.EqualValues(t, 3, updates.Load())
}
