package srcp

import (
	"context"

	"github.com/srcp/srcp/internal/driver"
)

// A tls.Conn on top of a Conn closes in ways that are harmless only where a kernel goes
// on delivering. To allow for them, a Conn looks at the form of what it is given to write.

// tlsRecord is the form of one Write.
type tlsRecord uint8

const (
	notTLS tlsRecord = iota
	tlsData
	// tlsAlert is what tls.Conn writes as it closes.
	tlsAlert
)

func classifyTLS(b []byte) tlsRecord {
	// TLS 1.3 disguises an alert as two bytes of data.
	const header, version, alert, data, disguisedAlert = 5, 3, 21, 23, 24
	switch {
	case len(b) <= header || b[1] != version || int(b[3])<<8|int(b[4]) != len(b)-header:
		return notTLS
	case b[0] == alert, b[0] == data && len(b) == disguisedAlert:
		return tlsAlert
	case b[0] == data:
		return tlsData
	}
	return notTLS
}

// finishTLSResponse keeps http.Server.Shutdown from cutting a response that ends while it
// runs. The connection's goroutine marks it idle and then closes it, and tls.Conn answers
// Shutdown's own Close without asking us. Our last chance to wait comes just before that,
// when the goroutine removes the write deadline.
func (c *Conn) finishTLSResponse() {
	n, s := c.node, c.session
	n.Lock()
	defer n.Unlock()
	if c.wrote == notTLS || n.Engine.Listening() || c.limit == 0 {
		return
	}
	defer n.Advance()
	for mark := s.Mark(); !mark.Passed() && !c.waiting.Closed() && s.Stalled(clock()) < n.Engine.PeerTimeout(); {
		var limit driver.Gate
		limit.SetDeadline(clock().Add(lingerCheck))
		n.Await(context.Background(), &c.writers.Signal, &limit)
	}
}
