package farmcmd

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

const (
	defaultPort = "7200"
	maxWorkers  = 4096
	// These are package farm's limits, repeated so that passing one is a wrong call.
	maxChunk           = 1 << 20
	maxJobs            = 1024
	minSpeed, maxSpeed = 1e-9, 1e9
)

// flagSet has flags that check their values as they are parsed.
type flagSet struct{ *pflag.FlagSet }

func newFlagSet() *flagSet {
	flags := pflag.NewFlagSet("srcpfarm", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return &flagSet{flags}
}

func (f *flagSet) integer(value *int, name string, least, most int) {
	f.Func(name, "", parseInteger(value, least, most))
}

// parseInteger is always decimal: pflag's own would take 010 for eight.
func parseInteger(value *int, least, most int) func(string) error {
	return func(text string) (err error) {
		if *value, err = strconv.Atoi(text); err != nil || *value < least || *value > most {
			return fmt.Errorf("it must be a whole number from %d to %d", least, most)
		}
		return nil
	}
}

func (f *flagSet) number(value *float64, name string, least, most float64) {
	f.Func(name, "", func(text string) (err error) {
		*value, err = parseNumber(text, least, most)
		return err
	})
}

func parseNumber(text string, least, most float64) (float64, error) {
	if n, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil && n >= least && n <= most {
		return n, nil
	}
	return 0, fmt.Errorf("%q is not a number from %g to %g", text, least, most)
}

// filename refuses an empty one, so that an unset shell variable cannot turn off a key or a journal.
func (f *flagSet) filename(value *string, name string) {
	f.Func(name, "", func(text string) error {
		if *value = text; text == "" {
			return errors.New("it needs the name of a file")
		}
		return nil
	})
}

func (f *flagSet) jobs(value *int) { f.FuncP("jobs", "j", "", parseInteger(value, 0, maxJobs)) }

func allCores() int { return min(runtime.GOMAXPROCS(0), maxJobs) }

// timeout takes a bare number as seconds.
func (f *flagSet) timeout(value *time.Duration) {
	f.Func("timeout", "", func(text string) (err error) {
		if strings.Trim(text, "0123456789.") == "" {
			text += "s"
		}
		if *value, err = time.ParseDuration(text); err != nil || *value < 0 {
			return errors.New("it must be a time such as 30s or 5m")
		}
		return nil
	})
}

func (f *flagSet) schedule(value *schedule.Schedule) {
	*value = schedule.All[0]
	f.Func("schedule", "", func(text string) (err error) {
		*value, err = schedule.Named(text)
		return err
	})
}

func (f *flagSet) refuseArguments() error {
	if f.NArg() > 0 {
		return fmt.Errorf("%q is not a flag, and only work and run take arguments", f.Arg(0))
	}
	return nil
}

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}
