package pcap_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/pcap"
)

func Example() {
	file, err := os.CreateTemp("", "*.pcap")
	check(err)
	defer os.Remove(file.Name())
	capture := pcap.NewWriter(file)

	server, err := srcp.Listen("127.0.0.1:0", srcp.Config{})
	check(err)
	defer server.Close()
	client, err := srcp.Listen("127.0.0.1:0", srcp.Config{Tap: capture.Tap})
	check(err)
	check(client.SendTo([]byte("hello"), server.AddrPort()))
	check(client.Flush(context.Background()))

	buf := make([]byte, 100)
	n, _, err := server.RecvFrom(buf)
	check(err)
	fmt.Printf("%s\n", buf[:n])

	// The endpoint closes first, so that its last packets are recorded.
	check(client.Close())
	check(capture.Close())
	check(file.Close())
	// Output: hello
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
