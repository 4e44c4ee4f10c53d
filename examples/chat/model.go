package main

import (
	"fmt"
	"strings"
	"time"
)

// askModel is scripted, so that the example needs no API key. Put your model here.
func askModel(recent []Exchange, message string, emit func(token string) error) (string, error) {
	reply := fmt.Sprintf("You begin with %q.", message)
	if len(recent) > 0 {
		reply = fmt.Sprintf("After %q you say %q.", recent[len(recent)-1].Message, message)
	}
	for token := range strings.SplitAfterSeq(reply, " ") {
		time.Sleep(40 * time.Millisecond)
		if err := emit(token); err != nil {
			return "", err
		}
	}
	return reply, nil
}
