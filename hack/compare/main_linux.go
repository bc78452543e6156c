// Command compare is the body of hack/demo. It measures srcpcat and TCP on one
// link, and runs itself for the ends that srcpcat does not play.
package main

import (
	"fmt"
	"os"
	"strings"
)

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) >= 2 && args[0] == "demo":
		err = demo(args[1], args[2:])
	case len(args) == 3:
		err = play(role(args[0]), transport(args[1]), args[2])
	default:
		err = fmt.Errorf("unknown call %q: run hack/demo instead", strings.Join(args, " "))
	}
	if err != nil {
		exit(err)
	}
}

// exit needs no cleaning up: children and namespaces end with this process.
func exit(err error) {
	fmt.Fprintln(os.Stderr, "hack/demo:", err)
	os.Exit(1)
}
