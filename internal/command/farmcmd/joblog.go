package farmcmd

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/srcp/srcp/srcp/farm"
)

// jobLogHeading names the columns of version 1. Later ones may only be added at the end.
const jobLogHeading = "number\tworker\tstart\tseconds\tstatus\titem\treason\n"

// jobLog has a line for each attempt at an item. A resumed job adds to it.
type jobLog struct {
	file   *os.File
	writer *bufio.Writer
}

func openJobLog(name string) (*jobLog, error) {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, fmt.Errorf("--joblog: %w", err)
	}
	l := &jobLog{file, bufio.NewWriter(file)}
	if info, err := file.Stat(); err != nil || info.Size() == 0 {
		_, _ = l.writer.WriteString(jobLogHeading) // flush returns the error.
	}
	return l, nil
}

func (l *jobLog) add(a *farm.Attempt, hasInput bool) {
	status, item := a.ExitCode, strconv.Itoa(a.Item.Index)
	if a.Failure != "" && status == 0 {
		status = -1
	}
	if hasInput {
		item = string(a.Item.Input)
	}
	fmt.Fprintf(l.writer, "%d\t%s\t%s\t%.3f\t%d\t%s\t%s\n", a.Item.Index+1, field(a.Worker),
		a.Start.UTC().Format("2006-01-02T15:04:05.000Z"), a.Took.Seconds(), status, field(item), field(a.Failure))
}

// field quotes text that would break a line or a column, or drive a terminal.
func field(text string) string {
	if quoted := strconv.Quote(text); quoted[1:len(quoted)-1] != text {
		return quoted
	}
	return text
}

func (l *jobLog) flush() error {
	if err := l.writer.Flush(); err != nil {
		return fmt.Errorf("cannot write the job log: %w", err)
	}
	return nil
}

func (l *jobLog) close() error { return errors.Join(l.flush(), l.file.Close()) }
