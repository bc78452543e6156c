// Package cat is the srcpcat command.
//
// It adds no framing to the stream, so its peer may be any program that uses
// package srcp. The stream's receipts are what let exit status 0 mean that the
// other side has written out every byte.
package cat

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/srcp/srcp/internal/command/cli"
	"github.com/srcp/srcp/internal/command/security"
	"github.com/srcp/srcp/srcp"
)

const (
	// bufferSize makes system calls rare, and still fits a core's cache.
	bufferSize = 256 << 10
	// keepAlive finds a killed idle peer within 2 s, even though an encrypted
	// stream waits a second before it trusts an ICMP error.
	keepAlive = 400 * time.Millisecond
	// detachTime allows for closing a session with a silent peer, and for a slow network driver.
	detachTime = 5 * time.Second

	// These three keep the process under 64 MiB. A quarter of maxMemory is for
	// queued senders' windows, each of them holds 64 KiB more, and heapLimit leaves
	// room for the program's text and AF_XDP's frames.
	maxMemory  = 32 << 20
	maxSenders = 256
	heapLimit  = 36 << 20
)

// command is one run of srcpcat.
type command struct {
	*options
	console console
	input   *input
	// stats is the last snapshot, for --stats.
	stats srcp.Stats
}

// Main runs srcpcat on the process's standard files and returns its exit code.
func Main(args []string) int {
	c := command{stats: srcp.Stats{Peers: []srcp.PeerStats{}}}
	var err error
	if c.options, err = parseOptions(args); err != nil {
		c.console.say(err.Error() + "; see srcpcat --help")
		return cli.ExitUsage
	}
	if c.exec != "" {
		cli.CatchBrokenPipes()
	} else {
		ignoreStdioSignals()
	}
	if err = c.run(outlastHangup(cli.Interruptible())); err != nil && !errors.Is(err, errCallerGone) {
		c.console.say(explain(err))
	}
	if c.showStats {
		c.console.printStats(&c.stats)
	}
	if err != nil {
		return cli.ExitFailure
	}
	return cli.ExitSuccess
}

func (c *command) run(ctx context.Context) (err error) {
	switch {
	case c.help:
		return printLine(helpText)
	case c.version:
		return printLine("srcpcat " + cli.Version())
	case c.newKey:
		return printLine(srcp.NewKey().Export())
	}
	if _, err = security.Check(&c.config); err != nil {
		return err
	}
	c.config.Logger = security.Warnings(c.console.say)
	if !c.carries() && !c.messages {
		c.config.KeepAlive, c.config.MaxMemory, c.config.MaxPeers = keepAlive, maxMemory, maxSenders
		debug.SetMemoryLimit(heapLimit)
		c.input = newInput(c.noStdin)
	}
	defer awaitDetach()
	if c.pcapFile != "" {
		return c.communicateWithCapture(ctx)
	}
	return c.communicate(ctx)
}

func (c *command) communicate(ctx context.Context) error {
	switch {
	case c.scan:
		return c.scanPorts(ctx)
	case c.messages:
		return c.exchangeMessages(ctx)
	case c.fromTCP.ports != nil:
		return c.forwardFromTCP(ctx)
	case c.listen && c.carries():
		return c.serveOthers(ctx)
	case c.listen:
		return c.serve(ctx)
	}
	return c.connect(ctx)
}

func awaitDetach() {
	ctx, cancel := context.WithTimeout(context.Background(), detachTime)
	defer cancel()
	_ = srcp.AwaitDetach(ctx) // The kernel does the rest.
}

// note reports what only -v asks for.
func (c *command) note(text string) {
	if c.verbose {
		c.console.say(text)
	}
}

func printLine(text string) error {
	_, err := fmt.Fprintln(os.Stdout, text)
	return outputError(err)
}
