package farmcmd

import (
	"fmt"
	"io"
	"math"
	"text/tabwriter"
	"time"

	"github.com/srcp/srcp/srcp/farm"
)

// printReport writes the closing table. Shares are of all the job's items.
func printReport(out io.Writer, report farm.Report) {
	items := report.Items
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if len(report.Workers) > 0 {
		fmt.Fprintln(table, "worker\titems\tshare\tchunks\tfailed\tlost\tbusy\thottest")
	}
	done := report.Resumed
	for _, w := range report.Workers {
		hottest := "unknown"
		if !math.IsNaN(w.Hottest) {
			hottest = fmt.Sprintf("%.1f °C", w.Hottest)
		}
		fmt.Fprintf(table, "%s\t%d\t%.1f%%\t%d\t%d\t%d\t%v\t%s\n", w.Name, w.Items, 100*float64(w.Items)/float64(max(items, 1)),
			w.Chunks, w.Failed, w.Lost, w.Busy.Round(10*time.Millisecond), hottest)
		done += w.Items
	}
	fmt.Fprintf(table, "%d of %d items done, %d of them from the journal\n", done, items, report.Resumed)
	_ = table.Flush() // There is nowhere else to complain.
}
