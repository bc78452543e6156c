package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"

	"github.com/srcp/srcp/srcp"
)

// patience is how long a reply may take. A server that has hung still answers pings.
const patience = 5 * time.Second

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
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return cmp.Or(err, commands.Err(), ep.Shutdown(ctx))
}

func printReply(ep *srcp.Endpoint) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for buf := make([]byte, maxMessage); ; {
		switch m, err := ep.Recv(ctx, buf); {
		case err != nil:
			return fmt.Errorf("no reply: %w", err)
		case m.Event == srcp.EventData:
			fmt.Printf("%s\n", m.Data)
			return nil
		case m.Event != srcp.EventOpened:
			return cmp.Or(m.Err, errors.New("the server has closed"))
		}
	}
}
