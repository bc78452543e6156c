package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"github.com/srcp/srcp/srcp"
)

func client(address string) error {
	server, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	// Without events, a client would wait for ever for a dead server's reply.
	ep, err := srcp.Listen(":0", srcp.Config{Events: true, MaxMessage: maxMessage})
	if err != nil {
		return err
	}
	commands := bufio.NewScanner(os.Stdin)
	for err == nil && commands.Scan() {
		if err = ep.SendTo(commands.Bytes(), server); err == nil {
			err = printReply(ep)
		}
	}
	return cmp.Or(err, commands.Err(), ep.Close())
}

func printReply(ep *srcp.Endpoint) error {
	for buf := make([]byte, maxMessage); ; {
		switch m, err := ep.Recv(context.Background(), buf); {
		case err != nil:
			return err
		case m.Event == srcp.EventData:
			fmt.Printf("%s\n", m.Data)
			return nil
		case m.Event != srcp.EventOpened:
			return cmp.Or(m.Err, errors.New("the server has closed"))
		}
	}
}
