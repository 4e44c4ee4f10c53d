package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
)

// The values of the works, and what their steps compute. Every system calls the same functions.

const (
	orderSteps = 5
	txSteps    = 5
	replyLines = 20
)

// line takes 100 bytes in a JSON array, of which 50 are random.
type line struct {
	SKU      string `json:"sku"`
	Quantity int    `json:"qty"`
	Cents    int    `json:"cents"`
	Note     string `json:"note"`
}

// stock is the same in every process, so that a caller can check what a worker takes from it.
var stock = func() []line {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 ."
	random, lines := rand.New(rand.NewPCG(1, 2)), make([]line, 10_000)
	for i := range lines {
		note := make([]byte, 50)
		for j := range note {
			note[j] = alphabet[random.IntN(len(alphabet))]
		}
		lines[i] = line{SKU: fmt.Sprintf("SKU-%04d", i), Quantity: 1 + random.IntN(9), Cents: 1000 + random.IntN(9000), Note: string(note)}
	}
	return lines
}()

// linesFor returns n lines that differ from one seed to the next.
func linesFor(seed, n int) []line { return stock[seed*n%(len(stock)-n):][:n] }

type order struct {
	ID    string `json:"id"`
	Stage int    `json:"stage"`
	Lines []line `json:"lines"`
}

func (o order) advanced() order {
	o.Stage++
	return o
}

func (o order) equal(other order) bool {
	return o.ID == other.ID && o.Stage == other.Stage && slices.Equal(o.Lines, other.Lines)
}

// job is the input of a conversation, a stream or a series of transactions, and also its result.
type job struct {
	ID   string `json:"id"`
	Seed int    `json:"seed"`
	// Size counts its turns, tokens or steps: those to do, or those done.
	Size int `json:"size"`
}

type message struct {
	Turn int  `json:"turn"`
	Seed int  `json:"seed"`
	Line line `json:"line"`
}

func (j job) message(turn int) message {
	return message{Turn: turn, Seed: j.Seed + turn, Line: linesFor(j.Seed+turn, 1)[0]}
}

// reply is an order of 2 KB.
func (m message) reply() order {
	return order{ID: m.Line.Note, Stage: m.Turn, Lines: linesFor(m.Seed, replyLines)}
}

type token struct {
	Index int    `json:"index"`
	Text  string `json:"text"`
}

func (j job) token(index int) token {
	return token{Index: index, Text: linesFor(j.Seed+index, 1)[0].Note[:6]}
}

const (
	createLedger = "CREATE TABLE IF NOT EXISTS ledger (entry text PRIMARY KEY, cents int NOT NULL)"
	insertEntry  = "INSERT INTO ledger VALUES ($1, $2)"
)

type entry struct {
	ID    string `json:"id"`
	Cents int    `json:"cents"`
}

func (j job) entry(step int) entry {
	return entry{ID: j.ID + "/" + strconv.Itoa(step), Cents: linesFor(j.Seed+step, 1)[0].Cents}
}
