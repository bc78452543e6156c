package srcp

import (
	"context"
	"time"

	"github.com/srcp/srcp/internal/mux"
)

// AwaitDetach waits until closed streams and listeners have given back the zero-copy
// queues that nothing else uses, or until ctx ends. Without such queues it returns at once.
//
// Call it before exiting, for the sake of the host's other traffic. The kernel cleans up
// after any exit, but in an order that makes virtio-net drop a few packets. An Endpoint's
// Close needs no such call.
func AwaitDetach(ctx context.Context) error {
	const period = 5 * time.Millisecond
	for mux.Detaching() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(period):
		}
	}
	return nil
}
