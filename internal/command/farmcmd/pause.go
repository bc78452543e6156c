package farmcmd

import (
	"sync"
	"time"
)

// noticeInterval is the least time between notices of a pause, since under tatsa short rests are frequent.
const noticeInterval = time.Minute

// pauseNotices tells a worker's owner why it stands still.
type pauseNotices struct {
	mu sync.Mutex
	// reason is empty while the worker runs. told is set once this pause has been announced.
	reason string
	told   bool
	// suppressed is set for noticeInterval after each announcement.
	suppressed bool
}

func (n *pauseNotices) tell(reason string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.reason = reason; reason == "" && n.told {
		n.told = false
		say("going on")
	}
	n.announceLocked()
}

func (n *pauseNotices) announceLocked() {
	if n.reason == "" || n.told || n.suppressed {
		return
	}
	n.told, n.suppressed = true, true
	say("pausing: %s", n.reason)
	time.AfterFunc(noticeInterval, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.suppressed = false
		n.announceLocked()
	})
}
