package stat

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/srcp/srcp/srcp"
)

// absent fills a cell that has no value.
const absent = "-"

var limitWords = map[srcp.Limit]string{
	srcp.LimitNone:        "nothing",
	srcp.LimitOpening:     "the peer has not accepted the session yet",
	srcp.LimitClosing:     "the session is closing",
	srcp.LimitNoAnswer:    "the peer does not answer",
	srcp.LimitCredentials: "the peer must show its key or certificate again",
	srcp.LimitPeerReader:  "the peer's program reads too slowly",
	srcp.LimitOwnReader:   "this program reads too slowly",
	srcp.LimitLoss:        "the network loses packets",
	srcp.LimitNetwork:     "the network's speed",
}

func format(programs []program, now time.Time) string {
	var text strings.Builder
	for i := range programs {
		p := &programs[i]
		if i > 0 {
			text.WriteByte('\n')
		}
		w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		fmt.Fprintf(w, "%s, pid %d, user %s\n", p.Name, p.PID, p.User)
		writeSessions(w, p.Sessions)
		writeRefusals(w, p.Refused, now)
		_ = w.Flush() // A strings.Builder never fails.
	}
	return text.String()
}

func writeSessions(w io.Writer, sessions []srcp.SessionStats) {
	if len(sessions) == 0 {
		fmt.Fprintln(w, "no sessions")
		return
	}
	fmt.Fprintln(w, "LOCAL\tPEER\tIDENTITY\tPATH\tSEND-Q\tRECV-Q\tROUND TRIP\tLOSS\tRETRANS\tLIMITED BY")
	for i := range sessions {
		s := &sessions[i]
		local, roundTrip := absent, absent
		if s.Local.IsValid() {
			local = s.Local.String()
		}
		if s.RoundTrip > 0 {
			roundTrip = s.RoundTrip.Round(time.Microsecond).String()
		}
		fmt.Fprintf(w, "%s\t%v\t%s\t%s\t%s\t%s\t%s\t%.1f%%\t%d\t%s\n", local, s.Peer, identity(s), s.Path,
			humanize.IBytes(uint64(s.SendQueue)), humanize.IBytes(uint64(s.ReceiveQueue)), roundTrip, 100*s.Loss, s.Retransmissions, explain(s))
	}
}

func identity(s *srcp.SessionStats) string {
	if s.Key != "" {
		return "key " + s.Key
	}
	return cmp.Or(s.Identity, absent)
}

func explain(s *srcp.SessionStats) string {
	words := cmp.Or(limitWords[s.Limit], string(s.Limit))
	if s.Fallback {
		words += "; fell back to UDP: " + s.Reason
	}
	return words
}

func writeRefusals(w io.Writer, refused []srcp.Refusal, now time.Time) {
	if len(refused) > 0 {
		fmt.Fprintln(w, "\nREFUSED\tHOST\tTIMES\tREASON")
	}
	for _, r := range refused {
		fmt.Fprintf(w, "%v ago\t%v\t%d\t%s\n", max(now.Sub(r.Last), 0).Round(time.Second), r.Host, r.Count, r.Detail)
	}
}
