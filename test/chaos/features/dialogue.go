package features

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

const (
	dialogueCalls, wordsPerRound = 40, 16
	farewell                     = "bye"
)

var (
	talker = durable.Workflow[[]string, string]{Name: "Talker", Queue: Queue}
	// say is answered with all that the run has heard.
	say = durable.Update[string, string]{Name: "say"}
)

// talk answers at once, so that its run lingers, puts off its timer, and has its calls stored with no lock.
func talk(ctx durable.Context, heard []string) (string, error) {
	for range wordsPerRound {
		var call durable.Call[string, string]
		var word string
		won, err := durable.Race(ctx, "word", say.Into(&call), message.Into(&word), durable.After(time.Hour))
		if err != nil {
			return "", err
		}
		if heard = append(heard, call.Request+word); won == 0 {
			err = call.Reply(ctx, strings.Join(heard, " "))
		}
		if err != nil || call.Request == farewell {
			return strings.Join(heard, " "), err
		}
	}
	return "", talker.ContinueAsNew(heard)
}

func playDialogue(ctx context.Context, c *caller) {
	uid := c.uid("talker")
	call := func(word string) {
		c.insist(ctx, "saying "+word, func(ctx context.Context) error {
			heard, err := say.Call(ctx, c.Client, uid, word, durable.IdempotencyKey(word), talker.OrStart(nil))
			if err == nil {
				c.note(answered, word, heard)
			}
			return err
		})
	}
	for n := range dialogueCalls {
		word := strconv.Itoa(n)
		call(word)
		switch n % 10 {
		case 4:
			call(word)
		case 9:
			word += "!"
			c.insist(ctx, "sending "+word, func(ctx context.Context) error {
				return message.Send(ctx, c.Client, uid, word, durable.IdempotencyKey(word))
			})
			c.note(sent, "talker", word)
		}
	}
	call(farewell)
	c.await(ctx, "talker")
}

func checkDialogue(c *checker) {
	var said []string
	due := map[string]string{}
	for _, f := range c.facts {
		switch f.Kind {
		case sent:
			said = append(said, f.Value)
		case answered:
			if due[f.Role] == "" {
				said = append(said, f.Role)
				due[f.Role] = strings.Join(said, " ")
			}
			c.expect(wrongAnswer, []string{f.Value}, due[f.Role])
		}
	}
	c.expectEnding(strings.Join(said, " "), "talker")
}
