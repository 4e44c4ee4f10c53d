// Package durabletype holds the plain types that every layer shares: statuses, coded errors, descriptions
// of runs, and the limits on what users give. It imports only the standard library.
//
// Programs that use the library find the same names in package durable.
package durabletype
