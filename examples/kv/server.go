package main

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/srcp/srcp/srcp"
)

const maxMessage = 64 << 10

type store struct {
	values map[string]string
	locks  map[string]srcp.Session
}

func serve(address string) error {
	ep, err := srcp.Listen(address, srcp.Config{Events: true, MaxMessage: maxMessage, KeepAlive: time.Second})
	if err != nil {
		return err
	}
	defer ep.Close()
	fmt.Println("serving at", ep.AddrPort())

	s := store{map[string]string{}, map[string]srcp.Session{}}
	return ep.Serve(context.Background(), func(m srcp.Message) (reply []byte) {
		switch m.Event {
		case srcp.EventData:
			return []byte(s.execute(m.Session, string(m.Data)))
		case srcp.EventClosed, srcp.EventFailed:
			s.unlock(m.Session)
			fmt.Println("client", m.Event, m.From)
		}
		return nil
	})
}

func (s store) execute(client srcp.Session, command string) (reply string) {
	verb, rest, _ := strings.Cut(command, " ")
	key, value, _ := strings.Cut(rest, " ")
	holder, locked := s.locks[key]
	switch {
	case verb == "get":
		return s.values[key]
	case verb != "set" && verb != "lock":
		return "unknown command"
	case locked && holder != client:
		return "locked"
	case verb == "set":
		s.values[key] = value
	default:
		s.locks[key] = client
	}
	return "ok"
}

func (s store) unlock(client srcp.Session) {
	maps.DeleteFunc(s.locks, func(_ string, holder srcp.Session) bool { return holder == client })
}
