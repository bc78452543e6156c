package farmcmd

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

// planner is srcpfarm plan.
type planner struct {
	schedule              schedule.Schedule
	items, workers, chunk int
	speeds                []float64
}

func (p *planner) declare(flags *flagSet) {
	flags.schedule(&p.schedule)
	flags.integer(&p.items, "items", 0, schedule.MaxItems)
	flags.integer(&p.workers, "workers", 1, maxWorkers)
	flags.integer(&p.chunk, "chunk", 1, maxChunk)
	flags.Func("speeds", "", p.setSpeeds)
}

func (p *planner) setSpeeds(list string) error {
	p.speeds = nil
	for text := range strings.SplitSeq(list, ",") {
		speed, err := parseNumber(text, minSpeed, maxSpeed)
		if err != nil {
			return err
		}
		p.speeds = append(p.speeds, speed)
	}
	return nil
}

func (p *planner) check(flags *flagSet) error {
	switch {
	case !flags.Changed("items"):
		return errors.New("give the number of --items")
	case p.speeds == nil && p.workers == 0:
		return errors.New("give the number of --workers, or their --speeds")
	case p.speeds == nil:
		p.speeds = slices.Repeat([]float64{1}, p.workers)
	case len(p.speeds) > maxWorkers:
		return fmt.Errorf("--speeds lists %d workers: the most is %d", len(p.speeds), maxWorkers)
	case p.workers != 0 && p.workers != len(p.speeds):
		return fmt.Errorf("--workers is %d, but --speeds lists %d: give one speed for each", p.workers, len(p.speeds))
	}
	return flags.refuseArguments()
}

func (p *planner) run() error {
	out, separator := bufio.NewWriter(os.Stdout), ""
	for size := range schedule.Plan(p.schedule.Rule, p.items, cmp.Or(p.chunk, 1), p.speeds) {
		if _, err := fmt.Fprintf(out, "%s%d", separator, size); err != nil {
			return err
		}
		separator = " "
	}
	fmt.Fprintln(out)
	return out.Flush()
}
