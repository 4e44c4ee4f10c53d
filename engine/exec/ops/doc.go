// Package ops has the operations of workflow code, other than steps and branches, built on the replay that package exec gives them.
package ops
