package srcpd

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/srcp/srcp/internal/command/cli"
	"github.com/srcp/srcp/internal/test/testlan"
)

// scrape dials by itself, since an http.Client would do so outside the namespace.
func (n node) scrape(d *process) string {
	n.t.Helper()
	request, err := http.NewRequest(http.MethodGet, d.awaitLog(`url=(\S+)\n`), nil)
	must(n.t, err)
	var conn net.Conn
	n.host.Do(func() { conn, err = net.Dial("tcp", request.Host) })
	must(n.t, err)
	defer conn.Close()
	must(n.t, conn.SetDeadline(time.Now().Add(testTimeout)))
	must(n.t, request.Write(conn))
	response, err := http.ReadResponse(bufio.NewReader(conn), request)
	must(n.t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		n.t.Fatalf("scraping: %s, %v: %s", response.Status, err, page)
	}
	return string(page)
}

func TestMetricsOnLossyLAN(t *testing.T) {
	const positive = ` [0.]*[1-9]`
	t.Parallel()
	lan := testlan.Bridged(t, 2)
	lan.Lose(50)
	a, b := newNode(t, lan.Hosts[0]), newNode(t, lan.Hosts[1])
	d := a.serve("--iface", "absent0", "--metrics", "127.0.0.1:0")
	client := a.stream(b)
	labels := fmt.Sprintf(`id="1",pid="%s",port="0",user="root"}`, client.pid())

	var page string
	eventually(t, "published retransmissions", func() bool {
		page = a.scrape(d)
		return regexp.MustCompile(`srcpd_client_retransmissions_total{` + labels + positive).MatchString(page)
	})
	matches(t, page,
		`^srcpd_client_round_trip_seconds{`+labels+positive,
		`^srcpd_client_bytes_total{direction="sent",`+labels+positive,
		`^srcpd_packets_total{direction="sent"}`+positive,
		`^srcpd_drops_total{reason="invalid"} 0$`,
		`^srcpd_interface_up{interface="eth0"} 1$`, `^srcpd_interface_up{interface="absent0"} 0$`,
		`^srcpd_interface_queues{interface="eth0"} 1$`, `^srcpd_interface_zero_copy{interface="eth0"} 0$`,
		`^srcpd_clients 1$`, `^srcpd_refusals_total 0$`, `^process_open_fds`+positive, `^go_goroutines`+positive)
	if problems, err := promlint.New(strings.NewReader(page)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v, %v", problems, err)
	}
	manual := readFile(t, "../../../docs/srcpd.md")
	for _, name := range regexp.MustCompile(`# TYPE (srcpd_\w+)`).FindAllStringSubmatch(page, -1) {
		if !strings.Contains(manual, "`"+name[1]+"`") {
			t.Errorf("the manual lacks %s", name[1])
		}
	}

	must(t, client.Process.Kill())
	eventually(t, "the end of the client's series", func() bool { return !strings.Contains(a.scrape(d), "srcpd_client_") })
	matches(t, a.scrape(d), `^srcpd_clients 0$`, `^srcpd_packets_total{direction="sent"}`+positive)
}

func TestMetricsTakeAnyText(t *testing.T) {
	if problems, err := testutil.CollectAndLint(collector(awkwardStatus)); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v, %v", problems, err)
	}
	if got := testutil.CollectAndCount(collector(awkwardStatus), "srcpd_interface_up"); got != 2 {
		t.Errorf("%d series for two interfaces whose names differ in an invalid byte", got)
	}
}

func TestMetricsAreOffUnlessAskedFor(t *testing.T) {
	a, b := newPair(t)
	a.serve()
	b.serve("--metrics", "127.0.0.1:9477")
	matches(t, a.host.Run("ss", "-Hltn"), `\A\z`)
	matches(t, b.host.Run("ss", "-Hltn"), `127.0.0.1:9477`)
}

func TestUnusableMetricsAddressFailsBeforeAttaching(t *testing.T) {
	a, b := newPair(t)
	var taken net.Listener
	var err error
	a.host.Do(func() { taken, err = net.Listen("tcp", "127.0.0.1:0") })
	must(t, err)
	defer taken.Close()
	for _, address := range []string{taken.Addr().String(), b.host.IP4.String() + ":9477"} {
		// An attachment would have logged a line before this one.
		a.srcpd(cli.ExitFailure, "--iface", "eth0", "--metrics", address).logged(`\A.*` + address + `.*--metrics.*\n\z`)
	}
	a.expectNoTrace()
}
