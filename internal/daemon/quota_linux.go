package daemon

import (
	"errors"
	"sync"
)

// steeringEntries is the size of an interface's XDP steering map.
const steeringEntries = 65536

var errSteeringShare = errors.New("the user has its full share of the XDP steering map")

// steeringQuota shares out the steering map by a dynamic threshold: a user gets
// another entry only while it holds fewer than are free. So one user can take half,
// the next a quarter, and so on. All interfaces are counted as one.
type steeringQuota struct {
	// mu also guards each account's entries. Workers take it, so it is held briefly.
	mu   sync.Mutex
	used int
}

// take charges an entry to a, until give. An exempt one is counted but never refused.
func (q *steeringQuota) take(a *account, exempt bool) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !exempt && a.entries >= steeringEntries-q.used {
		return false
	}
	a.entries++
	q.used++
	return true
}

func (q *steeringQuota) give(a *account) {
	q.mu.Lock()
	defer q.mu.Unlock()
	a.entries--
	q.used--
}
