package main

import (
	"context"
	"fmt"
	"sync"

	"github.com/srcp/srcp/srcp/rpc"
)

func serve(address string) error {
	var values, holders sync.Map
	s := rpc.NewServer(rpc.ServerConfig{})
	get.Handle(s, func(_ context.Context, key string) (string, error) {
		value, _ := values.Load(key)
		text, _ := value.(string)
		return text, nil
	})
	set.Handle(s, func(ctx context.Context, e entry) (string, error) {
		if holder, locked := holders.Load(e.Key); locked && holder != rpc.Peer(ctx) {
			return "locked", nil
		}
		values.Store(e.Key, e.Value)
		return "ok", nil
	})
	lock.Handle(s, func(call rpc.TypedStream[string, string]) error {
		key, err := call.Recv()
		if err != nil {
			return err
		} else if _, locked := holders.LoadOrStore(key, call.Peer()); locked {
			return call.Send("locked")
		}
		defer fmt.Println("unlocked", key)
		defer holders.Delete(key)
		err = call.Send("ok")
		<-call.Context().Done()
		return err
	})
	bound, err := s.Listen(address)
	if err != nil {
		return err
	}
	fmt.Println("serving at", bound)
	return s.Serve()
}
