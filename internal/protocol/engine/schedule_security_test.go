package engine_test

import (
	"crypto/tls"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/test/sim"
	"github.com/srcp/srcp/internal/test/testpki"
)

// security is how a sealed schedule's sites trust each other. Changes are orderly, so none may end a session.
type security uint8

const (
	fixedKey security = iota
	rotatingKeys
	certificates
	securities
)

// securityPlan has its own chance, so that a seed's work and faults are the same whichever it picks.
type securityPlan struct {
	security security
	chance   *rand.Rand
	// shortLived certificates last certificateLife.
	shortLived bool
}

const certificateLife = 8 * time.Second

var scheduleAuthority = sync.OnceValue(func() *testpki.Authority { return testpki.NewAuthority("schedules") })

func newSecurityPlan(seed uint64) securityPlan {
	chance := rand.New(rand.NewPCG(seed, 1))
	return securityPlan{security(chance.IntN(int(securities))), chance, chance.IntN(2) == 0}
}

func (s *schedule) usesTLS() bool { return s.keyed && s.security == certificates }

func (s *schedule) secure(h *sim.Host, config *engine.Config) {
	if !s.usesTLS() {
		config.Keys = newKeys(1)
		return
	}
	authority, padding := scheduleAuthority(), strings.Repeat("a.", 1+s.chance.IntN(2)*s.chance.IntN(4000))+"example"
	var current tls.Certificate
	own := func() *tls.Certificate {
		expiry := testpki.Later
		if s.shortLived {
			expiry = s.world.WallClock().Truncate(time.Second).Add(certificateLife)
		}
		if current.Leaf == nil || !current.Leaf.NotAfter.Equal(expiry) {
			current = authority.Issue(expiry, h.Addr.Addr().String(), padding)
		}
		return new(current)
	}
	settings := authority.Mutual()
	settings.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return own(), nil }
	settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own(), nil }
	config.TLS = &sim.Handshaker{Host: h, Config: settings, StepTime: []time.Duration{0, 300 * us, 15 * ms}[s.chance.IntN(3)]}
}

// changeCredentials goes on in the background, through the storm.
func (s *schedule) changeCredentials() {
	pace := []time.Duration{ms, 50 * ms, time.Second}[s.chance.IntN(3)]
	pause := func() time.Duration { return time.Duration(s.chance.Int64N(int64(pace))) }
	switch {
	case s.usesTLS():
		for _, site := range s.sites {
			site.After(4*pause(), func() {
				if s.logf("%v checks its peers again", site.Addr); site.Engine != nil {
					site.Engine.Recheck(s.world.Now())
				}
			})
		}
	case s.keyed && s.security == rotatingKeys:
		s.rotate([][]byte{{1, 2}, {2, 1}, {2}, {2, 3}, {3, 2}, {3}}, pause)
	}
}

// rotate gives every site the first of rings, and only then goes on to the next.
func (s *schedule) rotate(rings [][]byte, pause func() time.Duration) {
	if len(rings) == 0 {
		return
	}
	left := len(s.sites)
	for _, site := range s.sites {
		site.After(pause(), func() {
			s.logf("%v has the keys %v", site.Addr, rings[0])
			if site.config.Keys = newKeys(rings[0]...); site.Engine != nil {
				site.Engine.SetKeys(s.world.Now(), site.config.Keys)
			}
			if left--; left == 0 {
				s.rotate(rings[1:], pause)
			}
		})
	}
}

func newKeys(fills ...byte) (ring seal.Ring) {
	for _, fill := range fills {
		ring = append(ring, newKey(fill))
	}
	return ring
}

// causedByTLS reports whether a handshake can have been held up for so long that it had to fail.
func (p *process) causedByTLS(t *talk, cutOff time.Duration, gone bool) bool {
	expiredOnTheWay := p.shortLived && cutOff+p.suspended > certificateLife/3
	return p.usesTLS() && (expiredOnTheWay || gone || cutOff > p.timeout/2 || t.remote.process == nil)
}
