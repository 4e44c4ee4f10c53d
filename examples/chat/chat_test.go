package main

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
)

var config = durable.Config{Workflows: []durable.Handler{Chat.Handle(chat, Say)}}

// shown is the reply as a browser would have it in the end. The message is its own id.
func shown(t *testing.T, env *durabletest.Env, user, message string) (text string) {
	t.Helper()
	require.NoError(t, ask(env.Ctx, env.Client, user, message, message, func(piece Piece) {
		if piece.Begin {
			text = ""
		}
		text += piece.Token
	}))
	return text
}

func TestEachUserHasTheirOwnConversationThroughCrashes(t *testing.T) {
	t.Parallel()
	durabletest.RunWithCrashes(t, config, func(t *testing.T, env *durabletest.Env) {
		assert.Equal(t, `You begin with "hi".`, shown(t, env, "ann", "hi"))
		assert.Equal(t, `You begin with "hello".`, shown(t, env, "bo", "hello"))
		assert.Equal(t, `After "hi" you say "bye".`, shown(t, env, "ann", "bye"))
		assert.Equal(t, `You begin with "hi".`, shown(t, env, "ann", "hi"), "a repeat")
	})
}

func TestAConversationOutlastsItsRoundsAndEndsInSilence(t *testing.T) {
	t.Parallel()
	durabletest.Run(t, config, func(t *testing.T, env *durabletest.Env) {
		shown(t, env, "ann", "0")
		for i := range 60 {
			require.Equal(t, fmt.Sprintf(`After "%d" you say "%d".`, i, i+1), shown(t, env, "ann", fmt.Sprint(i+1)))
		}
		env.Advance(silence + time.Minute)
		assert.Equal(t, `You begin with "back".`, shown(t, env, "ann", "back"))
	})
}

func TestAFailedReplyDoesNotEndTheConversation(t *testing.T) {
	t.Parallel()
	durabletest.Run(t, config, func(t *testing.T, env *durabletest.Env) {
		env.Stub("reply", "", errors.New("the model is down"))
		require.ErrorIs(t, ask(env.Ctx, env.Client, "ann", "1", "hi", nil), errNoReply)
		turn, err := Say.Call(env.Ctx, env.Client, "chat-ann", "still there?")
		require.NoError(t, err)
		assert.Equal(t, 2, turn)
	})
}
