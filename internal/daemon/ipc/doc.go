// Package ipc is what srcpd and its clients share: the messages on the control
// socket, and the rings in shared memory. docs/daemon-protocol.md describes both.
//
// The exchange goes like this, each line being one message:
//
//	daemon  Greeting
//	client  Request, with its UDP socket
//	daemon  Welcome, with the memory and the two doorbells
//	client  Hop, for each peer that it wants to reach
//	daemon  Notice, in answer to each Hop and whenever an answer changes
//	client  PortChange, for each further port that it opens or closes
//
// The daemon speaks first so that a socket is never left in the queue of a frozen
// daemon, where it would keep its port after the client had died.
package ipc
