// Package epoll waits for descriptors that are kept out of Go's poller.
package epoll
