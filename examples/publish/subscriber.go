package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/srcp/srcp/srcp"
)

func subscribe(address string) error {
	publisher, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	ep, err := srcp.Listen(":0", srcp.Config{Events: true, MaxMessage: updateSize})
	if err != nil {
		return err
	}
	defer ep.Close()
	if err := ep.SendTo(nil, publisher); err != nil {
		return err
	}
	buf := make([]byte, updateSize)
	for next := uint32(0); ; {
		switch m, err := ep.Recv(context.Background(), buf); {
		case err != nil:
			return err
		case m.Event == srcp.EventOpened:
		case m.Event != srcp.EventData:
			fmt.Println("received", next)
			return m.Err
		case len(m.Data) != updateSize || binary.BigEndian.Uint32(m.Data) != next:
			return fmt.Errorf("%v sent something other than update %d", m.From, next)
		default:
			next++
		}
	}
}
