package farmcmd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/srcp/srcp/internal/command/cli"
	"github.com/srcp/srcp/internal/parallel/schedule"
	"github.com/srcp/srcp/srcp/farm"
)

const (
	maxAttempts = 1000
	maxQuorum   = 1 << 20
	// maxQuote is how many characters of a failing line are shown.
	maxQuote = 200
)

// server is srcpfarm serve.
type server struct {
	job            farm.Job
	schedule       schedule.Schedule
	network        network
	address, input string
	quiet          bool
}

func (s *server) declare(flags *flagSet) {
	flags.StringVar(&s.address, "listen", ":"+defaultPort, "")
	flags.integer(&s.job.Items, "items", 0, schedule.MaxItems)
	flags.filename(&s.input, "input")
	flags.schedule(&s.schedule)
	flags.integer(&s.job.Chunk, "chunk", 1, maxChunk)
	flags.integer(&s.job.Quorum, "workers", 1, maxQuorum)
	flags.integer(&s.job.Attempts, "attempts", 1, maxAttempts)
	flags.filename(&s.job.Journal, "journal")
	flags.StringVar(&s.job.Name, "job", "", "")
	flags.BoolVarP(&s.quiet, "quiet", "q", false, "")
	s.network.declare(flags)
}

func (s *server) check(flags *flagSet) error {
	s.job.Schedule = s.schedule.Name
	if flags.Changed("items") == flags.Changed("input") {
		return errors.New("give either --items or --input")
	}
	if _, port, err := net.SplitHostPort(s.address); err != nil || !isPort(port) {
		return fmt.Errorf("--listen is %q: it must be :PORT or HOST:PORT", s.address)
	}
	if err := s.checkJournal(); err != nil {
		return err
	}
	return flags.refuseArguments()
}

// checkJournal finds an empty file with another use, which would pass for a new journal.
func (s *server) checkJournal() error {
	journal, _ := os.Stat(s.job.Journal)
	isJournal := func(other os.FileInfo, _ error) bool { return os.SameFile(journal, other) }
	switch {
	case s.input == "-" && isJournal(os.Stdin.Stat()), s.input != "-" && isJournal(os.Stat(s.input)):
		return errors.New("--journal names the input: give it a file of its own")
	case isJournal(os.Stdout.Stat()), isJournal(os.Stderr.Stat()):
		return errors.New("--journal names the file to which the output goes: give it one of its own")
	}
	return nil
}

func (s *server) run() (err error) {
	if s.job.Network, err = s.network.config(); err != nil {
		return err
	}
	if s.input != "" {
		input, err := readLines(s.input, maxInputFile, farm.MaxInput)
		if err != nil {
			return fmt.Errorf("--input: %w", err)
		}
		s.job.Items, s.job.Input = input.count(), input.item
	}
	surviveBrokenPipes()
	ctx, progress := cli.Interruptible(), newProgress(s.job.Items)
	if !s.quiet {
		s.job.Progress = progress.show
	}
	coordinator, err := farm.Listen(s.address, s.job)
	if err != nil {
		return err
	}
	if !s.quiet || strings.HasSuffix(s.address, ":0") {
		say("listening on %v", coordinator.Addr())
	}
	report, err := coordinator.Run(ctx, func(r farm.Result) error {
		progress.makeWay(r.Data)
		return writeResult(ctx, r.Data)
	})
	if !s.quiet || err != nil {
		progress.finish()
	}
	if !s.quiet {
		printReport(os.Stderr, report, s.job.Items)
	}
	return s.explain(ctx, err)
}

var errOutput = errors.New("cannot write the results")

// writeResult does not let a reader that has stalled hold up a signal.
func writeResult(ctx context.Context, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	written := make(chan error, 1)
	go func() {
		_, err := os.Stdout.Write(data)
		written <- err
	}()
	select {
	case err := <-written:
		if err != nil {
			return fmt.Errorf("%w: %w", errOutput, err)
		}
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// explain adds the failing line, and the way to resume, to the error that ended a job.
func (s *server) explain(ctx context.Context, err error) error {
	failure, itemFailed := errors.AsType[*farm.ItemError](err)
	if itemFailed && s.job.Input != nil {
		err = fmt.Errorf("item %d (line %d, %.*q) failed (attempt %d, on %s): %s",
			failure.Item, failure.Item+1, maxQuote, s.job.Input(failure.Item), failure.Attempts, failure.Worker, failure.Reason)
	}
	// The other errors are the journal's own.
	resumable := itemFailed || errors.Is(err, errOutput) || err != nil && ctx.Err() != nil
	if resumable && s.job.Journal != "" {
		return fmt.Errorf("%w; to resume from %q, run the same command again, which prints the whole output", err, s.job.Journal)
	}
	return err
}
