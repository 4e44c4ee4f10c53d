// Package store says what a store must supply, and defines the rows that it holds.
//
// A run is a [Row], a journal of [Record] values and an inbox of [Message] values. A [Store] knows no rule
// about them: it locks, reads and writes what a [Batch] asks for. Packages sql and memory are the two stores.
package store
