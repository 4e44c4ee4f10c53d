package inspect

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// The name of an omitted value is one of these, a hyphen, and a Seq.
const (
	ofRecord = "record"
	ofSignal = "signal"
)

// shown returns a value of a timeline, or else says why it is left out.
func (in Inspector) shown(value store.Payload, of string, seq int) (json.RawMessage, *durabletype.Omitted) {
	if size := value.LeftOutSize(); size > 0 {
		return nil, &durabletype.Omitted{Name: of + "-" + strconv.Itoa(seq), Bytes: size}
	}
	plain, err := in.runner.Coder.Plain(value)
	if err != nil {
		return nil, &durabletype.Omitted{Encrypted: true}
	}
	return plain, nil
}

// failure opens an error. Without a codec it says so under a code of its own, which can't be taken for the run's.
func (in Inspector) failure(stored store.Payload) *durabletype.Error {
	if in.lacksCodecFor(stored) {
		return &durabletype.Error{Code: encryptedCode, Message: "the error was stored through a codec, and this client has none"}
	}
	return in.runner.Coder.Failure(stored)
}

// encryptedCode stands for the code of an error that this process can't read.
const encryptedCode = "ENCRYPTED"

func (in Inspector) lacksCodecFor(stored store.Payload) bool {
	if in.runner.Coder.Codec != nil {
		return false
	}
	_, err := in.runner.Coder.Plain(stored)
	return err != nil
}

// WholeValue reads a value that a timeline left out for its size.
func (in Inspector) WholeValue(ctx context.Context, uid, name string) (json.RawMessage, error) {
	run, err := in.runner.Lookup(ctx, nil, store.Lookup{Ref: store.Ref{UID: uid}})
	if err != nil {
		return nil, err
	}
	of, digits, _ := strings.Cut(name, "-")
	read := map[string]func(context.Context, store.ID, int) (store.Payload, error){ofRecord: in.runner.Store.RecordValue, ofSignal: in.runner.Store.MessageValue}[of]
	var value store.Payload
	if seq, notNumber := strconv.Atoi(digits); read != nil && notNumber == nil {
		value, err = transition.Ask(ctx, in.runner.CallTimeout, func(ctx context.Context) (store.Payload, error) {
			if of == ofSignal && run.HasShelf() {
				if shelved, err := read(ctx, run.Shelf(), seq); shelved != "" || err != nil {
					return shelved, err
				}
			}
			return read(ctx, run.ID, seq)
		})
	}
	if err == nil && value == "" {
		err = durabletype.ErrNotFound.Withf("the run has no value named %q", name)
	}
	if err != nil {
		return nil, err
	}
	return in.runner.Coder.Plain(value)
}
