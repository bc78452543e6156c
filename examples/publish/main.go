// Publish sends a feed from one goroutine to many subscribers. One that has
// stopped is dropped, and holds up nobody.
//
//	go run ./examples/publish serve 127.0.0.1:7000 50 &
//	for i in $(seq 50); do go run ./examples/publish subscribe 127.0.0.1:7000 & done
//
// The feed starts when all have joined. Stop one before that, with kill -STOP.
package main

import (
	"fmt"
	"os"
	"strconv"
)

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "subscribe":
		err = subscribe(args[1])
	case len(args) == 3 && args[0] == "serve":
		var count int
		if count, err = strconv.Atoi(args[2]); err == nil {
			err = serve(args[1], count)
		}
	default:
		fmt.Fprintln(os.Stderr, "usage: publish serve IP:PORT SUBSCRIBERS | publish subscribe IP:PORT")
		os.Exit(2)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "publish:", err)
		os.Exit(1)
	}
}
