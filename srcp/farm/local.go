package farm

import (
	"context"
	"io"
	"net"
)

// Work is WorkStreams for a worker in the coordinator's own process, which needs no network.
// Call it beside Run. It returns when the job is over or ctx ends.
func (c *Coordinator) Work(ctx context.Context, config Worker, f func(context.Context, Chunk, io.Writer) error) error {
	p := streamingPool(&config, f)
	p.address, p.local = "this process", c
	return p.work(ctx)
}

// connect returns a new stream to the coordinator, once that runs.
func (c *Coordinator) connect(ctx context.Context) (stream, error) {
	ours, theirs := net.Pipe()
	select {
	case c.pipes <- pipe{theirs}:
		return pipe{ours}, nil
	case <-c.released:
		return nil, errDone
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// pipe is a stream within the process. Its writes return once they have been read.
type pipe struct{ net.Conn }

func (p pipe) Abort(string) error               { return p.Close() }
func (pipe) AwaitReceipt(context.Context) error { return nil }
