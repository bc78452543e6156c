package mpi

// SplitByHost returns a new communicator of the ranks that are on this rank's host, in order
// of rank. It is a collective.
func (c *Comm) SplitByHost() (*Comm, error) {
	if !c.valid() {
		return nil, errNoComm
	}
	return c.Split(c.peer(c.rank).host, 0)
}
