package srcp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"

	"github.com/srcp/srcp/srcp"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	a, err := srcp.Listen("127.0.0.1:0", srcp.Config{})
	check(err)
	b, err := srcp.Listen("127.0.0.1:0", srcp.Config{})
	check(err)

	check(a.SendTo([]byte("hello"), b.AddrPort()))
	buf := make([]byte, 1024)
	n, from, err := b.RecvFrom(buf)
	check(err)
	fmt.Println(string(buf[:n]), from == a.AddrPort())

	// A nil error means that nothing is unconfirmed.
	fmt.Println(a.Close(), b.Close())
	// Output:
	// hello true
	// <nil> <nil>
}

func ExampleEndpoint_Serve() {
	server, err := srcp.Listen("127.0.0.1:0", srcp.Config{})
	check(err)
	defer server.Close()
	go func() {
		err := server.Serve(context.Background(), func(m srcp.Message) []byte { return bytes.ToUpper(m.Data) })
		if !errors.Is(err, net.ErrClosed) {
			log.Print(err)
		}
	}()

	client, err := srcp.Listen("127.0.0.1:0", srcp.Config{})
	check(err)
	defer client.Close()
	check(client.SendTo([]byte("hello"), server.AddrPort()))
	reply, err := client.Borrow(context.Background())
	check(err)
	defer reply.Release()
	fmt.Println(string(reply.Data))
	// Output: HELLO
}

func ExampleEndpoint_Discard() {
	a, err := srcp.Listen("127.0.0.1:0", srcp.Config{})
	check(err)
	b, err := srcp.Listen("127.0.0.1:0", srcp.Config{})
	check(err)

	check(a.SendTo(make([]byte, 1025), b.AddrPort()))
	check(a.SendTo([]byte("short"), b.AddrPort()))
	buf := make([]byte, 1024)
	n, _, err := b.RecvFrom(buf)
	if long, ok := errors.AsType[*srcp.ShortBufferError](err); ok {
		fmt.Println("dropping", long.Size, b.Discard(long.From))
		n, _, err = b.RecvFrom(buf)
	}
	check(err)
	fmt.Println(string(buf[:n]), a.Close(), b.Close())
	// Output:
	// dropping 1025 true
	// short <nil> <nil>
}

func ExamplePeerError() {
	a, err := srcp.Listen("127.0.0.1:0", srcp.Config{})
	check(err)
	b, err := srcp.Listen("127.0.0.1:0", srcp.Config{})
	check(err)

	check(a.SendTo([]byte("never read"), b.AddrPort()))
	check(a.Flush(context.Background()))
	check(b.Close())
	if failure, ok := errors.AsType[*srcp.PeerError](a.Close()); ok {
		fmt.Println(failure.Err, failure.Unconfirmed)
	}
	// Output: closed by the peer 1
}

func ExampleDial() {
	l, err := srcp.ListenStream("127.0.0.1:0", srcp.Config{})
	check(err)
	defer l.Close()
	go func() {
		c, err := l.Accept()
		check(err)
		defer c.Close()
		_, err = io.Copy(c, c)
		check(err)
	}()

	c, err := srcp.Dial(context.Background(), l.Addr().String(), srcp.Config{})
	check(err)
	defer c.Close()
	_, err = io.WriteString(c, "echo")
	check(err)
	check(c.CloseWrite())
	reply, err := io.ReadAll(c)
	fmt.Println(string(reply), err)
	// Output: echo <nil>
}
