package bpf_test

import (
	"log"
	"net"
	"net/netip"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/xsk"
)

// This steers one port of a single-queue interface to an AF_XDP socket.
func Example() {
	steer := func(ifindex int, to netip.AddrPort) error {
		socket, err := xsk.Open(xsk.Config{Interface: ifindex, ForceCopy: true})
		if err != nil {
			return err
		}
		defer socket.Close()
		program, err := bpf.Load(1, socket.MaxFrame())
		if err != nil {
			return err
		}
		defer program.Close()

		if err := program.SetSocket(0, socket.FD()); err != nil {
			return err
		}
		if err := program.Steer(to); err != nil {
			return err
		}
		if err := program.Attach(ifindex, bpf.Generic); err != nil {
			return err
		}
		frames := make([][]byte, 1)
		for socket.Receive(frames) == 0 {
		}
		log.Printf("first frame: %x", frames[0])
		return nil
	}

	link, err := net.InterfaceByName("veth0")
	if err != nil {
		log.Fatal(err)
	}
	if err := steer(link.Index, netip.MustParseAddrPort("192.0.2.1:7000")); err != nil {
		log.Fatal(err)
	}
}
