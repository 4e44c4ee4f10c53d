// Command skewed is a crash-suite worker and nothing more. A test builds it over a time package whose
// wall clock is wrong.
package main

import "github.com/datalayer/datalayer-durable/test/chaos/worker"

func main() { worker.ServeIfAsked() }
