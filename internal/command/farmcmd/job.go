package farmcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/srcp/srcp/internal/parallel/schedule"
	"github.com/srcp/srcp/srcp/farm"
)

const (
	// These are far past any use, and only catch a mistyped number.
	maxAttempts = 1000
	maxQuorum   = 1 << 20
	// maxQuote is how many characters of a line are shown in a message.
	maxQuote = 200
)

// jobSettings is the coordinator's side of serve and run.
type jobSettings struct {
	job      farm.Job
	schedule schedule.Schedule
	network  network
	// address is empty if no other workers may join.
	address, input, logName string
	null, quiet             bool
	// verbose adds the closing table, and lines of progress where there is no terminal.
	verbose bool
}

func (s *jobSettings) declare(flags *flagSet, address string) {
	flags.StringVar(&s.address, "listen", address, "")
	flags.integer(&s.job.Items, "items", 0, schedule.MaxItems)
	flags.filename(&s.input, "input")
	flags.BoolVarP(&s.null, "null", "0", false, "")
	flags.schedule(&s.schedule)
	flags.integer(&s.job.Chunk, "chunk", 1, maxChunk)
	flags.integer(&s.job.Quorum, "workers", 1, maxQuorum)
	flags.integer(&s.job.Attempts, "attempts", 1, maxAttempts)
	flags.integer(&s.job.Copies, "copies", 1, maxWorkers)
	flags.BoolVar(&s.job.KeepGoing, "keep-going", false, "")
	flags.timeout(&s.job.Timeout)
	flags.filename(&s.job.Journal, "journal")
	flags.filename(&s.logName, "joblog")
	flags.StringVar(&s.job.Name, "job", "", "")
	flags.BoolVarP(&s.quiet, "quiet", "q", false, "")
	s.network.declare(flags)
}

func (s *jobSettings) check(flags *flagSet) error {
	s.job.Schedule, s.verbose = s.schedule.Name, !s.quiet && s.address != ""
	_, port, err := net.SplitHostPort(s.address)
	switch {
	case flags.Changed("items") == (s.input != ""):
		return errors.New("give either --items or --input")
	case s.null && s.input == "":
		return errors.New("-0 is for input, and does not go with --items")
	case flags.Changed("listen") && (err != nil || !isPort(port)):
		return fmt.Errorf("--listen is %q: it must be :PORT or HOST:PORT", s.address)
	case s.logName != "" && (filepath.Clean(s.logName) == filepath.Clean(s.job.Journal) || sameFile(s.logName)(os.Stat(s.job.Journal))):
		return errors.New("--joblog names the journal: give it a file of its own")
	}
	return cmp.Or(s.checkOwnFile("--journal", s.job.Journal), s.checkOwnFile("--joblog", s.logName), s.network.check())
}

// sameFile returns a test for being the regular file of this name.
func sameFile(name string) func(os.FileInfo, error) bool {
	info, err := os.Stat(name)
	return func(other os.FileInfo, _ error) bool {
		return err == nil && info.Mode().IsRegular() && os.SameFile(info, other)
	}
}

// checkOwnFile finds a file to be written that has another use.
func (s *jobSettings) checkOwnFile(flag, name string) error {
	switch is := sameFile(name); {
	case s.input == "-" && is(os.Stdin.Stat()), s.input != "-" && is(os.Stat(s.input)):
		return fmt.Errorf("%s names the input: give it a file of its own", flag)
	case is(os.Stdout.Stat()), is(os.Stderr.Stat()):
		return fmt.Errorf("%s names the file to which the output goes: give it one of its own", flag)
	}
	return nil
}

// coordination is a job that is running. Only the coordinator's goroutine uses it.
type coordination struct {
	*jobSettings
	progress *progress
	// log is nil without --joblog.
	log *jobLog
	// failed has the lowest items that have used up their attempts.
	failed []farm.Item
	// stop ends the job.
	stop context.CancelCauseFunc
}

// coordinate runs the job. alongside, if set, runs beside it, and ends the job if it fails.
func (s *jobSettings) coordinate(alongside func(ctx context.Context, c *farm.Coordinator, stderr io.Writer) error) (err error) {
	c := &coordination{jobSettings: s}
	coordinator, err := c.open()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(interruptible())
	c.stop = stop
	var beside sync.WaitGroup
	if alongside != nil {
		beside.Go(func() {
			if err := alongside(ctx, coordinator, c.progress); err != nil && !errors.Is(err, farm.ErrJobFailed) {
				stop(err)
			}
		})
	}
	report, err := coordinator.Run(ctx, func(r farm.Result) error {
		c.progress.makeWay(r.Data)
		return writeResult(ctx, r.Data)
	})
	interrupted := ctx.Err() != nil
	stop(nil)
	beside.Wait()
	if c.progress.finish(); s.verbose {
		printReport(os.Stderr, report)
	}
	if c.log != nil {
		err = cmp.Or(err, c.log.close())
	}
	return c.explain(err, report, interrupted)
}

func (c *coordination) open() (coordinator *farm.Coordinator, err error) {
	if c.address != "" {
		if c.job.Network, err = c.network.coordinatorConfig(c.quiet); err != nil {
			return nil, err
		}
	}
	if c.input != "" {
		items, err := openItems(c.input, c.null)
		if err == nil {
			err = items.attach(&c.job)
		}
		if err != nil {
			return nil, fmt.Errorf("--input: %w", err)
		}
	}
	c.progress = newProgress(!c.quiet, c.verbose)
	c.job.Progress, c.job.OnLate = c.tick, c.tellLate
	if c.logName != "" || c.input != "" || c.job.KeepGoing {
		c.job.OnAttempt = c.noteAttempt
	}
	if c.address == "" {
		coordinator, err = farm.New(c.job)
	} else {
		coordinator, err = farm.Listen(c.address, c.job)
	}
	if err != nil {
		return nil, err
	}
	if c.logName != "" {
		if c.log, err = openJobLog(c.logName); err != nil {
			return nil, errors.Join(err, coordinator.Close())
		}
	}
	if c.verbose || strings.HasSuffix(c.address, ":0") {
		say("listening on %v", coordinator.Addr())
	}
	return coordinator, nil
}

func (c *coordination) tick(now farm.Progress) {
	if c.progress.show(now); c.log != nil {
		if err := c.log.flush(); err != nil {
			c.stop(err)
		}
	}
}

// describe names an item as the user knows it.
func (c *coordination) describe(item farm.Item) string {
	if c.input == "" {
		return fmt.Sprint("item ", item.Index)
	}
	return fmt.Sprintf("item %d (line %d, %.*q)", item.Index, item.Index+1, maxQuote, item.Input)
}

func (c *coordination) tellLate(late farm.Late) {
	what, remedy := c.describe(farm.Item{Index: late.From, Input: late.Input}), "; --timeout would limit that"
	if late.To-late.From > 1 {
		what = fmt.Sprintf("the chunk from %s to item %d", what, late.To-1)
	}
	if c.job.Timeout > 0 {
		remedy = ""
	}
	c.progress.erase()
	say("%s is late: it has run for %v on %s%s", what, late.Waited.Round(time.Second), late.Worker, remedy)
}

// maxNamed is how many failures the last message repeats.
const maxNamed = 10

func (c *coordination) noteAttempt(a farm.Attempt) {
	if c.log != nil {
		c.log.add(&a, c.input != "")
	}
	if !a.Final {
		return
	}
	if c.job.KeepGoing {
		c.progress.erase()
		say("%s failed on %s: %s", c.describe(a.Item), a.Worker, a.Failure)
	}
	c.failed = append(c.failed, a.Item)
	slices.SortFunc(c.failed, func(a, b farm.Item) int { return cmp.Compare(a.Index, b.Index) })
	c.failed = c.failed[:min(len(c.failed), maxNamed)]
}

// explain adds the failing lines, and the way to resume, to the error that ended a job.
func (c *coordination) explain(err error, report farm.Report, interrupted bool) error {
	failure, itemFailed := errors.AsType[*farm.ItemError](err)
	switch {
	case itemFailed && len(c.failed) > 0:
		err = fmt.Errorf("%s failed (attempt %d, on %s): %s", c.describe(c.failed[0]), failure.Attempts, failure.Worker, failure.Reason)
	case errors.Is(err, farm.ErrItemsFailed):
		var names []string
		for _, item := range c.failed {
			names = append(names, c.describe(item))
		}
		if report.Failed > len(names) {
			names = append(names, "and the others named above")
		}
		itemFailed, err = true, fmt.Errorf("%d of %d items failed: %s", report.Failed, report.Items, strings.Join(names, ", "))
	}
	// The other errors are the journal's own, or the input's.
	if resumable := itemFailed || errors.Is(err, errOutput) || err != nil && interrupted; resumable && c.job.Journal != "" {
		return fmt.Errorf("%w; to resume from %q, run the same command again, which prints the whole output", err, c.job.Journal)
	}
	return err
}
