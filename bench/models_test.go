//go:build linux

package main

import (
	"encoding/json"
	"io"
	"math"
	"net"
	"strings"
	"testing"

	"github.com/srcp/srcp/internal/test/testkit"
)

func fitModelLink(t *testing.T, l *modelLink) evaluation {
	t.Helper()
	e, err := evaluate(l.prtt)
	testkit.Must(t, err)
	return e
}

func TestFitterRecoversKnownParameters(t *testing.T) {
	const tolerance, worstPercent = 0.05, 2
	for seed := range uint64(5) {
		l := newModelLink(seed, 0)
		e := fitModelLink(t, l)
		logGP, hockney := l.truth()
		for _, model := range []struct{ truth, fitted figures }{{logGP, e.logGP()}, {hockney, e.hockney()}} {
			for name, want := range model.truth {
				if got := model.fitted[name]; !(math.Abs(got/want-1) <= tolerance) {
					t.Errorf("seed %d: %s is %v, want %v", seed, name, got, want)
				}
			}
			if worst := model.fitted[worstErrorFigure]; !(worst <= worstPercent) {
				t.Errorf("seed %d: a held-out size is wrong by %v%%", seed, worst)
			}
		}
	}
}

func TestHeldOutErrorShowsAProtocolChange(t *testing.T) {
	e := fitModelLink(t, newModelLink(1, modelEagerLimit))
	for _, f := range []figures{e.logGP(), e.hockney()} {
		if f[worstErrorFigure] < 30 {
			t.Errorf("the fit looks good: %v", f)
		}
	}
}

func TestHeldOutSizesAreNotFitted(t *testing.T) {
	e := fitModelLink(t, newModelLink(1, 0))
	before := e.hockney()
	e.trips[1].time *= 2
	if after := e.hockney(); after[halfLengthFigure] != before[halfLengthFigure] || math.Abs(after[worstErrorFigure]-50) > 1 {
		t.Errorf("doubling the time for 2 B changed %v to %v", before, after)
	}
}

func TestDegenerateFitStillEncodes(t *testing.T) {
	e, err := evaluate(func(train) (float64, error) { return 8, nil })
	testkit.Must(t, err)
	r := new(run)
	r.fileSweep("flat", e.flatten())
	if _, err := json.Marshal(r.result()); err != nil {
		t.Error(err)
	}
	if got := r.table.median(cell{"ping-pong of 16 MiB", "flat", oneWayFigure}); got != 4 {
		t.Errorf("one way takes %v µs, want 4", got)
	}
}

// damaging changes each message of one size that it receives.
type damaging struct {
	link
	size int
}

func (d damaging) receive(msg []byte) error {
	err := d.link.receive(msg)
	if len(msg) == d.size {
		msg[0]++
	}
	return err
}

func TestBothEndsVerifyTrains(t *testing.T) {
	const room = 1000
	for name, c := range map[string]struct {
		size, damagedAtClient, damagedAtServer int
		clientSays, serverSays                 string
	}{
		"intact":           {size: 100},
		"damaged reply":    {size: 1, damagedAtClient: 1, clientSays: "message 9, of 1 bytes", serverSays: io.EOF.Error()},
		"damaged messages": {size: 1, damagedAtServer: 1, clientSays: "message 9, of 1 bytes", serverSays: "message 0, of 1 bytes"},
		"too long":         {size: 101, clientSays: io.EOF.Error(), serverSays: "cannot take"},
	} {
		t.Run(name, func(t *testing.T) {
			near, far := net.Pipe()
			served := make(chan error, 1)
			go func() {
				defer far.Close()
				served <- newTrainEnd(newReceiver(damaging{newStreamLink(far), c.damagedAtServer}, room)).answerTrains()
			}()
			client := newTrainEnd(newReceiver(damaging{newStreamLink(near), c.damagedAtClient}, room))
			_, err := client.medianTime(train{trainLength, 1, c.size}, 0)
			if c.damagedAtClient == 0 {
				_ = client.announce(train{}) // The server's error says how it went.
			}
			near.Close()
			for _, end := range []struct {
				err  error
				says string
			}{{err, c.clientSays}, {<-served, c.serverSays}} {
				if (end.err == nil) != (end.says == "") || end.err != nil && !strings.Contains(end.err.Error(), end.says) {
					t.Errorf("got %v, want %q", end.err, end.says)
				}
			}
		})
	}
}
