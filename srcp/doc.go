// Package srcp carries messages and streams between processes on an Ethernet
// LAN, reliably and in order. It sends over AF_XDP where it may, and over UDP
// elsewhere; the two interoperate.
//
// # Messages
//
// An [Endpoint] is used like a UDP socket. There is no connect or accept, and
// either side may send first:
//
//	ep, err := srcp.Listen(":7000", srcp.Config{})
//	err = ep.SendTo(msg, to)
//	n, from, err := ep.RecvFrom(buf)
//	err = ep.Close()
//
// Between two endpoints, messages arrive whole, once and in order. A slow reader
// slows its senders, holds up nobody else, and is never taken for dead.
// [Endpoint.Serve] is a server's loop that no client can stop or hold up.
//
// # Failures
//
// Nothing is lost silently. A message is acknowledged once the peer's endpoint
// holds it. If a peer refuses, dies, restarts or closes with messages unread,
// the next send to it, or else Flush or Close, returns a [*PeerError], once,
// with the number of messages that are unconfirmed. Those may have arrived, and
// are never sent again. After that, a send opens a new session. Receiving, and
// sending to others, carry on throughout. So does replying to a peer that has
// restarted.
//
// # Streams
//
// [Dial] and [ListenStream] give a [net.Conn] and a [net.Listener].
//
// # Environment
//
// SRCP_PATH, SRCP_INTERFACE and SRCP_SERVER_NAME fill in a [Config] that leaves those unset.
// One with no keys or TLS gets them from SRCP_KEY_FILE, or from SRCP_CERT_FILE,
// SRCP_CERT_KEY_FILE and SRCP_CA_FILE.
// SRCP_DAEMON names the socket of srcpd, by default /run/srcp/srcpd.sock.
// SRCP_LOG=info logs each path and the reason for it to standard error.
package srcp
