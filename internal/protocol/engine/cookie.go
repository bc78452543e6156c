package engine

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// cookiePeriod is the least time for which a cookie is good, and half the most.
const cookiePeriod = 30 * time.Second

func newCookieMAC(random *rand.ChaCha8) hash.Hash {
	secret := make([]byte, sha256.Size)
	_, _ = random.Read(secret) // ChaCha8 cannot fail.
	return hmac.New(sha256.New, secret)
}

// cookie returns what an opener must present during the period around at.
func (e *Engine) cookie(at Time, remote netip.AddrPort, opener wire.SessionID) wire.Cookie {
	b := binary.BigEndian.AppendUint64(e.control[:0], uint64(at/Time(cookiePeriod)))
	b = remote.AppendTo(binary.BigEndian.AppendUint64(b, uint64(opener)))
	e.cookies.Reset()
	e.cookies.Write(b)
	e.control = e.cookies.Sum(b[:0])
	return wire.Cookie(e.control)
}

func (e *Engine) cookieValid(now Time, a *arrival, presented wire.Cookie) bool {
	for _, at := range [...]Time{now, now.Add(-cookiePeriod)} {
		if want := e.cookie(at, a.Remote, a.header.Session); hmac.Equal(want[:], presented[:]) {
			return true
		}
	}
	return false
}
