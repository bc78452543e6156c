package shm

import (
	"fmt"
	"sync"
	"time"
)

const (
	// MaxLinks bounds a process's shared memory, to about 8 MiB of its own. A rank of a large job
	// talks often to only a few others.
	MaxLinks = 32
	// A link that has carried nothing for idleTime gives way to a new one.
	idleTime = time.Second
)

var errTooManyLinks = fmt.Errorf("this process has its %d links in use", MaxLinks)

// budget is the links of the whole process.
var budget = linkBudget{links: map[*link]struct{}{}}

type linkBudget struct {
	mu      sync.Mutex
	links   map[*link]struct{}
	sweptAt time.Time
}

// admit makes room for the next try, if it has none.
func (b *linkBudget) admit(l *link, now time.Time) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.links) < MaxLinks {
		b.links[l] = struct{}{}
		l.used.Store(true)
		return nil
	}
	if now.Sub(b.sweptAt) >= idleTime {
		b.sweptAt = now
		for other := range b.links {
			if !other.used.Swap(false) {
				other.stop(errTooManyLinks)
			}
		}
	}
	return errTooManyLinks
}

func (b *linkBudget) release(l *link) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.links, l)
}
