package model

import (
	"fmt"
	"slices"

	"github.com/datalayer/datalayer-durable/durable"
)

type kind string

const (
	kindStep    kind = "step"
	kindReceive kind = "receive"
	kindMark    kind = "mark"
	kindChild   kind = "child"
	// kindResult is the wait for a child.
	kindResult kind = "result"
	kindSettle kind = "settle"
	kindLock   kind = "lock"
	// kindCancel is the cancel of a future.
	kindCancel kind = "cancel"
)

// key identifies an operation within a round.
type key struct {
	branch     string
	kind       kind
	name       string
	occurrence int
}

// record is an operation that has answered.
type record struct {
	key
	value string
	// code is the error's, if it failed.
	code string
	// after has the operations that its branch had seen, itself or through other branches.
	after map[key]bool
	// ended is when it answered, and placed when it first did, if a retry has had it done again.
	placed, ended int
	// undone is set once the operation is to be done again, and optional if it only followed one that is.
	undone, optional bool
	// redone is set once a retry has had a failure done again.
	redone bool

	atMostOnce bool
	signal     *signal
	child      *run
	// branchCancel is the cancel of its branch that it met, if the run itself had none.
	branchCancel *record
}

func (rec *record) failed() bool { return rec.code != "" }

// interrupted reports whether the operation failed because its own run was cancelled.
func (rec *record) interrupted() bool {
	return rec.code == durable.ErrCancelled.Code && rec.child == nil && rec.branchCancel == nil
}

func (rec *record) timedOut() bool {
	return rec.kind == kindReceive && rec.code == durable.ErrTimeout.Code
}

// stored reports whether it counts among "a run's records". A settling doesn't, nor a child's success at the first time of asking.
func (rec *record) stored() bool {
	return rec.failed() || rec.redone || rec.kind != kindSettle && rec.kind != kindResult
}

// order reports whether one operation is sure to have come before another.
type order func(a, b *record) bool

// inCode is the order in which a replay comes to operations.
func inCode(a, b *record) bool { return b.after[a.key] || a.placed < b.placed && !a.after[b.key] }

// inTime is the order of their latest answers.
func inTime(a, b *record) bool { return a.ended < b.ended || a.ended == b.ended && b.after[a.key] }

func (before order) race(a, b *record) bool { return a != b && !before(a, b) && !before(b, a) }

// failure is an operation's error.
type failure struct{ *record }

func (f failure) Error() string { return fmt.Sprint(f.key) }
func (f failure) Unwrap() error { return &durable.Error{Code: f.code} }

// causes lists the operations whose errors an error is made of.
func causes(err error) (all []*record) {
	switch err := err.(type) { //nolint:errorlint // It visits every error of the tree.
	case failure:
		return []*record{err.record}
	case interface{ Unwrap() error }:
		return causes(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, part := range err.Unwrap() {
			all = append(all, causes(part)...)
		}
	}
	return all
}

func first[T any](all []*T, is func(*T) bool) *T {
	if i := slices.IndexFunc(all, is); i >= 0 {
		return all[i]
	}
	return nil
}

func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(one T) bool { return !keep(one) })
}
