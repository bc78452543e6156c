package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/srcp/srcp/srcp/rpc"
)

func client(address string) error {
	c, err := rpc.NewClient(address, rpc.ClientConfig{})
	if err != nil {
		return err
	}
	defer c.Close()
	commands := bufio.NewScanner(os.Stdin)
	for commands.Scan() {
		reply, err := ask(context.Background(), c, commands.Text())
		if err != nil {
			return err
		}
		fmt.Println(reply)
	}
	return commands.Err()
}

func ask(ctx context.Context, c *rpc.Client, command string) (reply string, err error) {
	verb, rest, _ := strings.Cut(command, " ")
	switch key, value, _ := strings.Cut(rest, " "); verb {
	case "get":
		return get.Call(ctx, c, key)
	case "set":
		return set.Call(ctx, c, entry{key, value})
	case "lock":
		call, err := lock.Open(ctx, c)
		if err != nil {
			return "", err
		}
		_ = call.SendAndClose(key) // Recv tells why a call is over.
		return call.Recv()
	}
	return "unknown command", nil
}
