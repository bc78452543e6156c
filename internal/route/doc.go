// Package route is the control plane. It asks the kernel and srcpd how each peer is reached,
// attaches to interfaces, and publishes the outcome as Routes that never change. All that
// can take time happens on its own goroutines, so no packet waits for it.
package route
