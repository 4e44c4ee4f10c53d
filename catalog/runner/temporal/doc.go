// Package temporal runs the catalog on a Temporal cluster.
//
// Each entry is a workflow type whose body is the walker, and each call of a step is the activity datalayer.step.
//
// The API never needs a worker, so a run can be described, signalled and cancelled while it is queued or between two
// deployments. That rules out Temporal's queries and updates. Instead a signal or a cancel is stored as a Temporal
// signal, and whether it counts follows from its place in the history: the run and the sender apply the same rule
// to the same events, and so agree. See mailbox.
package temporal
