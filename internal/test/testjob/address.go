package testjob

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// These ports lie below the ephemeral ones, so no endpoint that asks for port 0 is given one.
const firstPort, ports = 10000, 10000

// FreeAddress returns a loopback address at which nothing listens for UDP. Until the test ends,
// no other call returns it, even in another process.
func FreeAddress(t testing.TB) string {
	t.Helper()
	var err error
	for range 100 {
		address := fmt.Sprint("127.0.0.1:", firstPort+rand.IntN(ports))
		if err = reserve(t, address); err == nil {
			return address
		}
	}
	t.Fatal(err)
	return ""
}

// reserve holds the TCP port as a lock on the UDP port of the same number.
func reserve(t testing.TB, address string) error {
	lock, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	t.Cleanup(func() { _ = lock.Close() })
	socket, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	return socket.Close()
}
