package main

import (
	"fmt"
	"testing"

	"github.com/srcp/srcp/internal/test/testjob"
	"github.com/srcp/srcp/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.RunMainOrTests(m, main) }

func TestTheServerOutlivesItsClients(t *testing.T) {
	ask := func(c *testkit.Command, command, reply string) {
		t.Helper()
		fmt.Fprintln(c.Input, command)
		c.Expect(reply)
	}
	server := testkit.StartMain(t, "serve", "127.0.0.1:0")
	address := server.Expect("serving at ")
	doomed, survivor := testkit.StartMain(t, "client", address), testkit.StartMain(t, "client", address)
	ask(doomed, "lock colour", "ok")
	ask(doomed, "set colour dark red", "ok")
	ask(survivor, "set colour blue", "locked")

	if err := doomed.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	server.Expect("unlocked colour")
	ask(survivor, "get colour", "dark red")
	ask(survivor, "set colour blue", "ok")
	ask(survivor, "lock shape", "ok")
	ask(survivor, "paint", "unknown command")
	survivor.Input.Close()
	server.Expect("unlocked shape")
	if err := survivor.Wait(); err != nil {
		t.Fatal(err)
	}
}

func TestTheClientGivesUp(t *testing.T) {
	c := testkit.StartMain(t, "client", testjob.FreeAddress(t))
	fmt.Fprintln(c.Input, "get colour")
	testkit.Contains(t, c.Expect("kv: "), "refused")
	if c.Wait() == nil {
		t.Error("the client succeeded")
	}
}
