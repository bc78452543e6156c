package xsk_test

import (
	"log"
	"net"

	"github.com/srcp/srcp/xsk"
)

// This sends each frame back where it came from, spinning while it waits.
func Example() {
	link, err := net.InterfaceByName("veth0")
	if err != nil {
		log.Fatal(err)
	}
	socket, err := xsk.Open(xsk.Config{Interface: link.Index})
	if err != nil {
		log.Fatal(err)
	}
	defer socket.Close()
	// Here, put socket.FD() in the XSKMAP of the interface's XDP program.

	frames := make([][]byte, 64)
	for {
		for _, frame := range frames[:socket.Receive(frames)] {
			reply := socket.Reserve()
			if reply == nil {
				break // the link is behind: drop the rest
			}
			n := copy(reply, frame)
			copy(reply[0:6], frame[6:12])
			copy(reply[6:12], link.HardwareAddr)
			socket.Commit(n)
		}
		socket.Release()
		// Frames left pending go on the next turn.
		if _, err := socket.Flush(); err != nil {
			log.Print(err)
			return
		}
	}
}
