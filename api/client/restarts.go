package client

// orStart is a wire.OrStart whose arguments are yet to be encoded.
type orStart struct {
	queue, workflow string
	arguments       any
}

// OrStart returns a client whose signals and updates start a workflow, in the same commit, unless their uid has an
// open run. arguments is encoded as JSON. The two clients share their connections.
func (c *Client) OrStart(workflow string, arguments any) *Client {
	return c.OrStartOn("", workflow, arguments)
}

// OrStartOn is [Client.OrStart] on another queue.
func (c *Client) OrStartOn(queue, workflow string, arguments any) *Client {
	starting := *c
	starting.orStart = &orStart{queue, workflow, arguments}
	return &starting
}

// Again returns a client whose starts create a new run if the one that has their uid has ended. So the repeat of
// such a start creates another, unless the first is still open. The two clients share their connections.
func (c *Client) Again() *Client {
	restarting := *c
	restarting.again = true
	return &restarting
}
