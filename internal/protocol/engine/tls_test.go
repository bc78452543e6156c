package engine_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/sim"
	"github.com/srcp/srcp/internal/test/testpki"
)

// The addresses of a rig's first nodes.
const first, second, third = "10.0.0.1", "10.0.0.2", "10.0.0.3"

func withTLS(config *tls.Config) option {
	return func(c *engine.Config) { c.TLS = &sim.Handshaker{Config: config, StepTime: 200 * us} }
}

func anyMember() *tls.Config { return scheduleAuthority().Member(first, second, third) }

func (n *node) handshaker() *sim.Handshaker {
	handshaker, _ := n.config.TLS.(*sim.Handshaker)
	return handshaker
}

func recordRefusals(refusals *[]engine.Refusal) option {
	return func(c *engine.Config) { c.Refused = func(r engine.Refusal) { *refusals = append(*refusals, r) } }
}

// wantFailure waits for the end of a session.
func (r *rig) wantFailure(s *engine.Session, limit time.Duration, cause error, detail string) {
	r.Helper()
	r.until(limit, "failure", func() bool { return s.Failure() != nil })
	if f := s.Failure(); !errors.Is(f.Cause, cause) || !strings.Contains(f.Detail, detail) {
		r.Fatalf("the session failed with %v: %s; want %v: %s", f.Cause, f.Detail, cause, detail)
	}
}

// chatter has a send to b every 10 ms, for as long as their session lasts.
func (r *rig) chatter(a, b *node) *engine.Session {
	s := a.session(b)
	var next func()
	next = func() {
		if !s.Stopped() {
			a.send(b, 100)
			a.After(10*ms, next)
		}
	}
	a.Do(next)
	return s
}

func TestLongChainsSurviveBadPaths(t *testing.T) {
	padding := strings.Repeat("a.", 20_000) + "example"
	config := scheduleAuthority().Member(first, second, padding)
	for name, spoil := range map[string]func(*sim.Link){
		"clean":        func(*sim.Link) {},
		"loss":         func(l *sim.Link) { l.Loss = 0.2 },
		"reordering":   func(l *sim.Link) { l.Reordering, l.Duplication, l.Lateness = 0.3, 0.3, ms },
		"small MTU":    func(l *sim.Link) { l.MaxSize = 548 },
		"batch filter": func(l *sim.Link) { l.MaxSize, l.Batches = 1472, sim.BatchesWhole },
		"far":          func(l *sim.Link) { l.Delay = 150 * ms },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			a, b := r.add(withTLS(config)), r.add(withTLS(config))
			spoil(&a.Link)
			spoil(&b.Link)
			sent := r.record()
			a.post(b, 10)
			r.until(10*time.Second, "message", func() bool { return b.messages == 1 })
			for _, d := range *sent {
				if bytes.Contains(d.Data, []byte(padding[:40])) {
					t.Fatal("a certificate travelled in the clear")
				}
			}
			if started := b.handshaker().Started; started != 1 {
				t.Errorf("it took %d handshakes", started)
			}
		})
	}
}

func TestAChainBeyondTheLimitIsNamed(t *testing.T) {
	r := newRig(t, 1)
	huge := scheduleAuthority().Member(first, strings.Repeat("a.", engine.MaxHandshakeBytes/2)+"example")
	a, b := r.add(withTLS(huge)), r.add(withTLS(anyMember()))
	r.wantFailure(r.chatter(a, b), time.Second, engine.ErrTLS, "chain is too long")
}

func TestCrossingOpeningsCheckBothAsServers(t *testing.T) {
	authority := scheduleAuthority()
	for seed := range uint64(24) {
		for _, honest := range []bool{true, false} {
			r := newRig(t, seed)
			// Neither asks a client for a certificate, so only a server's can show who it is.
			own := func(name string) option {
				return withTLS(&tls.Config{Certificates: []tls.Certificate{authority.Issue(testpki.Later, name)}, RootCAs: testpki.Pool(authority)})
			}
			a, b := r.add(own(first)), r.add(own(map[bool]string{true: second, false: third}[honest]))
			a.deaf = true
			b.post(a, 1)
			r.pass(time.Duration(seed*seed) * 5 * us)
			a.post(b, 1)
			s := a.session(b)
			if honest {
				r.until(time.Second, "message", func() bool { return b.messages == 1 })
				if name := s.TLS().PeerCertificates[0].Subject.CommonName; name != second {
					t.Errorf("seed %d: the peer is %q", seed, name)
				}
				continue
			}
			if r.wantFailure(s, time.Second, engine.ErrTLS, "not "+second); s.Failure().Unconfirmed != 1 || b.messages != 0 {
				t.Errorf("seed %d: an impostor got %d messages, and %d are unconfirmed", seed, b.messages, s.Failure().Unconfirmed)
			}
		}
	}
}

func TestAnEventDoesNotStandInForTheServerCheck(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.add(withTLS(anyMember()), func(c *engine.Config) { c.Events = true }), r.add(withTLS(scheduleAuthority().Member(third)))
	b.Do(func() { b.session(a) })
	r.until(time.Second, "event", func() bool { return a.messages == 1 })
	if r.wantFailure(r.chatter(a, b), time.Second, engine.ErrTLS, "not "+second); b.messages != 0 {
		t.Errorf("an impostor got %d messages", b.messages)
	}
}

func TestASessionLastsAsLongAsItsCertificates(t *testing.T) {
	authority := scheduleAuthority()
	issue := func(life time.Duration, name string) *tls.Config {
		return authority.Mutual(authority.Issue(sim.WallEpoch.Add(life), name))
	}
	for _, expiring := range []string{first, second} {
		for name, c := range map[string]struct {
			successor *tls.Config
			want      string
		}{
			"renewed":      {issue(time.Hour, expiring), ""},
			"expired":      {issue(time.Minute, expiring), "expired"},
			"someone else": {authority.Member("other", expiring), "subject"},
		} {
			t.Run(expiring+" "+name, func(t *testing.T) {
				r := newRig(t, 1)
				a, b := r.add(withTLS(issue(time.Hour, first))), r.add(withTLS(issue(time.Hour, second)))
				holder, checker := a, b
				if expiring == second {
					holder, checker = b, a
				}
				holder.handshaker().Config = issue(time.Minute, expiring)
				r.chatter(a, b)
				r.pass(30 * time.Second)
				s := checker.session(holder)
				holder.handshaker().Config = c.successor
				if c.want != "" {
					r.wantFailure(s, 31*time.Second, engine.ErrTLS, c.want)
					return
				}
				r.pass(time.Minute)
				if b.messages < 8990 || a.only().Retransmissions > 0 || !s.TLS().PeerCertificates[0].NotAfter.After(r.WallClock()) || a.handshaker().Started != 2 {
					t.Errorf("%d messages, %d retransmissions and %d handshakes", b.messages, a.only().Retransmissions, a.handshaker().Started)
				}
			})
		}
	}
}

func TestAPeerThatAvoidsTheCheckIsCutOff(t *testing.T) {
	r, authority := newRig(t, 1), scheduleAuthority()
	a, b := r.add(withTLS(authority.Mutual(authority.Issue(sim.WallEpoch.Add(10*time.Second), first)))), r.add(withTLS(anyMember()))
	r.Drop = func(d *sim.Datagram) bool { return d.Header().Type == wire.TypeRenewal }
	r.chatter(a, b)
	r.pass(time.Second)
	s := r.chatter(b, a)
	r.pass(9*time.Second + 5*ms)
	before := a.messages + b.messages
	if r.wantFailure(s, 31*time.Second, engine.ErrTLS, "no valid certificate"); a.messages+b.messages != before {
		t.Errorf("%d messages passed after the certificate had expired", a.messages+b.messages-before)
	}
}

func TestRemovingAnAuthorityEndsItsSessions(t *testing.T) {
	r, old, next := newRig(t, 1), testpki.NewAuthority("old"), testpki.NewAuthority("next")
	var refusals []engine.Refusal
	trusting := func(config *tls.Config, authorities ...*testpki.Authority) *tls.Config {
		config.RootCAs, config.ClientCAs = testpki.Pool(authorities...), testpki.Pool(authorities...)
		return config
	}
	server := r.add(withTLS(old.Member(first)), recordRefusals(&refusals))
	current, behind := r.add(withTLS(old.Member(second))), r.add(withTLS(trusting(old.Member(third), old, next)))
	kept, lost := r.chatter(current, server), r.chatter(behind, server)
	r.pass(time.Second)
	current.handshaker().Config, server.handshaker().Config = next.Member(second), next.Member(first)
	server.Do(func() { server.Engine.Recheck(r.Now()) })
	r.wantFailure(lost, time.Second, engine.ErrTLS, "")
	if r.pass(time.Minute); kept.Stopped() || len(refusals) != 1 || refusals[0].Peer != behind.Addr {
		t.Errorf("the other session has %+v, and the refusals are %+v", kept.Failure(), refusals)
	}
}

// stallHandshakes has a host open many sessions, and abandon each in the middle of its handshake.
func stallHandshakes(r *rig, server *node, count int) {
	staller := r.AddHost(sim.Link{Delay: 10 * us})
	config := server.config
	config.MaxPeers, config.TLS = count, &sim.Handshaker{Host: staller, Config: &tls.Config{CurvePreferences: []tls.CurveID{tls.X25519}}}
	if err := staller.StartDialler(config); err != nil {
		r.Fatal(err)
	}
	r.Drop = func(d *sim.Datagram) bool {
		return d.To.Addr() == staller.Addr.Addr() && d.Header().Type == wire.TypeHandshake
	}
	staller.Do(func() {
		for range count {
			if _, err := staller.Engine.Dial(r.Now(), staller.DialAddr(server.Addr), false); err != nil {
				r.Fatal(err)
			}
		}
	})
}

func TestOneHostCannotHoldAllHandshakes(t *testing.T) {
	r := newRig(t, 1)
	server, client := r.add(withTLS(anyMember())), r.add(withTLS(anyMember()))
	stallHandshakes(r, server, engine.MaxHandshakes+50)
	if r.pass(time.Second); server.handshaker().Running != engine.MaxHandshakes {
		t.Fatalf("%d handshakes are running", server.handshaker().Running)
	}
	client.post(server, 1)
	r.until(5*ms, "message", func() bool { return server.messages == 1 })
	if r.pass(70 * time.Second); server.handshaker().Running != 0 {
		t.Errorf("%d handshakes never end", server.handshaker().Running)
	}
}

func TestAForgedAddressStartsNoHandshake(t *testing.T) {
	r := newRig(t, 1)
	server, client := r.add(withTLS(anyMember())), r.add(withTLS(anyMember()))
	sent := r.record()
	client.post(server, 1)
	r.pass(10 * ms)
	victim, replayed := netip.MustParseAddrPort("192.0.2.1:7"), 0
	answers := r.record()
	for _, d := range *sent {
		if d.From == client.Addr {
			r.Inject(victim, server.Addr, d.Data)
			replayed += len(d.Data)
		}
	}
	r.pass(time.Second)
	for _, d := range *answers {
		if d.To == victim {
			replayed -= len(d.Data)
		}
	}
	if replayed < 0 || server.handshaker().Started != 1 {
		t.Errorf("the victim got %d bytes more than were sent, and there were %d handshakes", -replayed, server.handshaker().Started)
	}
}

func TestPlainTextNeverConfirmsATLSOpening(t *testing.T) {
	r := newRig(t, 1)
	server, from := r.add(withTLS(anyMember())), netip.MustParseAddrPort("192.0.2.1:7")
	sent := r.record()
	r.Inject(from, server.Addr, forge(wire.Header{Type: wire.TypeOpen, Session: 1}, (&wire.Open{TLS: true, MaxMessage: 100}).Append(nil)))
	r.pass(ms)
	var accept wire.Accept
	if h := (*sent)[0].Header(); h.Type != wire.TypeAccept || accept.Parse(h.Body((*sent)[0].Data)) != nil {
		t.Fatalf("the answer is %+v", h)
	}
	data := wire.Data{Window: 1 << 16, Payload: wire.MessageRecord(0).Append(nil)}
	r.Inject(from, server.Addr, forge(wire.Header{Session: accept.Session, Number: 1}, data.Append(nil)))
	if r.pass(ms); server.Engine.Held() != 0 {
		t.Error("there is a session")
	}
}

func TestAnOpeningOutlastsTheServersRestart(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.add(withTLS(anyMember())), r.add(withTLS(anyMember()))
	a.post(b, 1)
	r.until(time.Second, "handshake", func() bool { return b.handshaker().Started == 1 })
	b.Stop()
	b.start()
	r.until(time.Second, "message", func() bool { return b.messages == 1 })
}

func TestKindsOfSecurityNeverMix(t *testing.T) {
	plain := func(*engine.Config) {}
	for name, c := range map[string]struct {
		client, server option
		cause          error
		refusal        engine.RefusalCause
	}{
		"plain to TLS": {plain, withTLS(anyMember()), engine.ErrTLS, engine.RefusedTLS},
		"key to TLS":   {withKey(1), withTLS(anyMember()), engine.ErrTLS, engine.RefusedTLS},
		"TLS to plain": {withTLS(anyMember()), plain, engine.ErrTLS, engine.RefusedTLS},
		"TLS to key":   {withTLS(anyMember()), withKey(1), engine.ErrTLS, engine.RefusedKey},
		"wrong key":    {withKey(2), withKey(1), engine.ErrKey, engine.RefusedKey},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			var refusals []engine.Refusal
			a, b := r.add(c.client), r.add(c.server, recordRefusals(&refusals))
			r.wantFailure(r.chatter(a, b), 2*time.Second, c.cause, "")
			if b.Engine.HalfOpen()+b.messages != 0 || len(refusals) != 1 || refusals[0].Cause != c.refusal || refusals[0].Peer != a.Addr {
				t.Errorf("%d messages, and the refusals %+v", b.messages, refusals)
			}
		})
	}
}

// FuzzHandshakePieces plays an opener that has been accepted, and sends any pieces.
func FuzzHandshakePieces(f *testing.F) {
	f.Add([]byte("\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x04\x01\x00\x00\x00|\x03\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x09"))
	config := anyMember()
	f.Fuzz(func(t *testing.T, pieces []byte) {
		r := newRig(t, 1)
		server, from := r.add(withTLS(config)), netip.MustParseAddrPort("192.0.2.1:7")
		sent := r.record()
		r.Inject(from, server.Addr, forge(wire.Header{Type: wire.TypeOpen, Session: 1}, (&wire.Open{TLS: true}).Append(nil)))
		r.pass(ms)
		var accept wire.Accept
		if err := accept.Parse((*sent)[0].Data[wire.HeaderSize:]); err != nil {
			t.Fatal(err)
		}
		for piece := range bytes.SplitSeq(pieces[:min(len(pieces), 60_000)], []byte("|")) {
			r.Inject(from, server.Addr, forge(wire.Header{Type: wire.TypeHandshake, Session: accept.Session}, piece))
			r.pass(ms)
		}
		if r.pass(time.Minute); server.Engine.Held()+server.Engine.HalfOpen()+server.handshaker().Running != 0 {
			t.Error("something is left")
		}
	})
}
