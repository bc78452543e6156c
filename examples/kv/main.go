// Kv is a key-value server that outlives its clients' crashes, and its client.
//
//	go run ./examples/kv serve 127.0.0.1:7000
//	go run ./examples/kv client localhost:7000
//
// The client reads commands, one on each line: "set KEY VALUE", "get KEY", and
// "lock KEY", which holds until that client has gone, however it goes.
package main

import (
	"fmt"
	"os"

	"github.com/srcp/srcp/srcp/rpc"
)

type entry struct{ Key, Value string }

var (
	get = rpc.Method[string, string]{Name: "get"}
	set = rpc.Method[entry, string]{Name: "set"}
	// A lock lasts as long as its call.
	lock = rpc.StreamMethod[string, string]{Name: "lock"}
)

func main() {
	commands := map[string]func(address string) error{"serve": serve, "client": client}
	if len(os.Args) != 3 || commands[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: kv serve|client HOST:PORT")
		os.Exit(2)
	}
	if err := commands[os.Args[1]](os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "kv:", err)
		os.Exit(1)
	}
}
