// Package shm is the medium between two drivers on one host: a ring in shared memory each way,
// and a Unix socket that wakes a sleeping reader and closes when the peer dies.
//
// The peer is not trusted. Each side writes only memory that it made and sealed, and what
// it reads from the other's is copied before it is believed. docs/shared-memory.md has the protocol.
package shm
