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
	drainTime  = 10 * time.Second
)

func serve(address string, count int) error {
	ep, err := srcp.Listen(address, srcp.Config{MaxMessage: updateSize})
	if err != nil {
		return err
	}
	fmt.Println("serving at", ep.AddrPort())
	var subscribers []srcp.Session
	for len(subscribers) < count {
		m, err := ep.Borrow(context.Background())
		if err != nil {
			return err
		}
		m.Release()
		// One that has restarted, or asks twice, takes its own place.
		subscribers = slices.DeleteFunc(subscribers, func(s srcp.Session) bool { return s.Peer() == m.From })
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
	// Close would wait for ever for one that stopped reading near the end.
	ctx, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	return ep.Shutdown(ctx)
}
