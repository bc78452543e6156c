package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/srcp/srcp/srcp"
)

// The feed is longer than the 4 MiB that may be queued for one peer.
const (
	updates    = 400
	updateSize = 16 << 10
	interval   = 10 * time.Millisecond
)

func serve(address string, count int) error {
	ep, err := srcp.Listen(address, srcp.Config{})
	if err != nil {
		return err
	}
	fmt.Println("serving at", ep.AddrPort())
	var subscribers []srcp.Session
	for len(subscribers) < count {
		m, err := ep.Recv(context.Background(), nil)
		if err != nil {
			return err
		}
		subscribers = append(subscribers, m.Session)
		fmt.Println("joined:", m.From)
	}

	update := make([]byte, updateSize)
	for number := range uint32(updates) {
		binary.BigEndian.PutUint32(update, number)
		subscribers = slices.DeleteFunc(subscribers, func(s srcp.Session) bool {
			// Send would wait for the slowest subscriber.
			err := s.TrySend(update)
			if err != nil {
				fmt.Printf("dropped %v: %v\n", s.Peer(), err)
				s.Abort("the subscriber fell too far behind")
			}
			return err != nil
		})
		ep.Push()
		time.Sleep(interval)
	}
	fmt.Println("published to", len(subscribers))
	return ep.Close()
}
