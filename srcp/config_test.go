package srcp_test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
)

// wantRejected checks every call that takes a Config.
func wantRejected(t *testing.T, config srcp.Config, want string) {
	t.Helper()
	_, listenError := srcp.Listen(loopback, config)
	_, streamError := srcp.ListenStream(loopback, config)
	address := silentPort(t).String()
	_, dialError := srcp.Dial(patient(t), address, config)
	for _, err := range []error{listenError, streamError, dialError, srcp.Probe(patient(t), address, config)} {
		wantText(t, fmt.Sprint(err), want)
	}
}

func TestBadConfigs(t *testing.T) {
	for want, config := range map[string]srcp.Config{
		"MaxMessage is -1":         {MaxMessage: -1},
		"MaxMessage is 1073741825": {MaxMessage: 1<<30 + 1},
		"MaxPeers":                 {MaxPeers: -1},
		"MaxMemory":                {MaxMemory: -1},
		"PeerTimeout":              {PeerTimeout: -1},
		"KeepAlive":                {KeepAlive: -1},
		"BusyPoll is 1s":           {BusyPoll: time.Second},
		"Attach":                   {Attach: 9},
		"IPVersion":                {IPVersion: 5},
		`unknown path "tcp"`:       {Path: "tcp"},
		"the path auto":            {Path: srcp.PathDaemon},
		"32":                       {Key: srcp.Key{}},
		"only one of":              {Key: srcp.NewKey(), TLS: new(tls.Config)},
		"NewKeyRing":               {Keys: new(srcp.KeyRing)},
		"below TLS 1.3":            {TLS: &tls.Config{MaxVersion: tls.VersionTLS12}},
		"no certificate file":      {CertKeyFile: "key.pem"},
	} {
		t.Run(want, func(t *testing.T) { wantRejected(t, config, want) })
	}
}

func TestExtremeConfigs(t *testing.T) {
	for name, config := range map[string]srcp.Config{
		"most":  {MaxMessage: 1 << 30, MaxPeers: math.MaxInt, MaxMemory: math.MaxInt, PeerTimeout: math.MaxInt64, KeepAlive: math.MaxInt64},
		"least": {MaxPeers: 1, MaxMemory: 1, KeepAlive: 1},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t, config)
			go echo(b)
			roundTrips(t, a, b.AddrPort(), 0, 1<<20, 1, 1<<20)
			must(t, a.Close())
		})
	}
}

func TestBadEnvironment(t *testing.T) {
	for _, name := range []string{"SRCP_PATH", "SRCP_KEY_FILE", "SRCP_CERT_FILE", "SRCP_CERT_KEY_FILE", "SRCP_CA_FILE", "SRCP_LOG"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, "nonsense")
			wantRejected(t, srcp.Config{}, name)
			// What the Config sets, the environment cannot spoil.
			listen(t, srcp.Config{Path: srcp.PathUDP, Key: srcp.NewKey(), Logger: slog.New(slog.DiscardHandler)})
		})
	}
}

func TestTheEnvironmentFillsIn(t *testing.T) {
	key := srcp.NewKey()
	b := listen(t, srcp.Config{Key: key})
	t.Setenv("SRCP_PATH", "udp")
	t.Setenv("SRCP_KEY_FILE", keyFile(t, key.Export()))
	a := listen(t, srcp.Config{})
	deliver(t, a, b.AddrPort(), "hello")
	wantEqual(t, "the reason", a.Stats().Reason, "UDP was asked for")
}

func TestLogging(t *testing.T) {
	for env, logs := range map[string]bool{"SRCP_LOG=": false, "SRCP_LOG=warn": false, "SRCP_LOG=info": true} {
		var output bytes.Buffer
		c := newChild("send", listen(t, srcp.Config{}).AddrPort().String(), env)
		c.Stderr = &output
		c.start(t).kill()
		wantEqual(t, "output with "+env, output.Len() > 0, logs)
	}

	var output bytes.Buffer
	a := listen(t, srcp.Config{Path: srcp.PathUDP, Logger: slog.New(slog.NewTextHandler(&output, nil))})
	send(t, a, listen(t, srcp.Config{}).AddrPort(), "hello")
	must(t, a.Close())
	wantText(t, output.String(), `peer=127.0.0.1 path=udp reason="UDP was asked for"`)
}

func TestParsePath(t *testing.T) {
	for _, want := range []srcp.Path{srcp.PathAuto, srcp.PathXDP, srcp.PathDaemon, srcp.PathUDP} {
		got, err := srcp.ParsePath(string(want))
		must(t, err)
		wantEqual(t, "the path", got, want)
	}
	_, err := srcp.ParsePath("")
	wantText(t, fmt.Sprint(err), "use auto, xdp, daemon or udp")
}
