package shm

import (
	"fmt"
	"sync"
	"time"
)

const (
	// MaxLinks and maxLargeRings bound the memory that a process makes, to under 8 MiB. A rank of a
	// large job talks often to only a few others.
	MaxLinks, maxLargeRings = 32, 4
	// A link that has carried nothing for idleTime gives way to a new one.
	idleTime = time.Second
)

var errTooManyLinks = fmt.Errorf("this process has its %d links in use", MaxLinks)

// budget is the links of the whole process.
var budget = linkBudget{links: map[*link]int64{}}

type linkBudget struct {
	mu sync.Mutex
	// links has the size of each one's ring.
	links   map[*link]int64
	sweptAt time.Time
}

// admit returns the size of l's ring. If it has no room, it makes some for the next try.
func (b *linkBudget) admit(l *link, now time.Time) (ringSize int64, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.links) < MaxLinks {
		large := 0
		for _, size := range b.links {
			large += int(size / largeRing)
		}
		if b.links[l] = smallRing; large < maxLargeRings {
			b.links[l] = largeRing
		}
		l.used.Store(true)
		return b.links[l], nil
	}
	if now.Sub(b.sweptAt) >= idleTime {
		b.sweptAt = now
		for other := range b.links {
			if !other.used.Swap(false) {
				other.stop(errTooManyLinks)
			}
		}
	}
	return 0, errTooManyLinks
}

func (b *linkBudget) release(l *link) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.links, l)
}
