package route

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/srcp/srcp/internal/medium/xdp"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/route/netinfo"
)

var errIdle = errors.New("it was closed before AF_XDP had been set up")

// attempt is a Table's tries to attach to one interface. It belongs to Table.control.
type attempt struct {
	// done is nil unless a try is under way, which waiting is for.
	done    chan struct{}
	waiting []*Entry
	// err is why the last failed. While fresh is set, that is not worth another.
	err   error
	fresh bool
}

func (t *Table) xdpOptions() xdp.Options {
	c := &t.config
	asked := c.Mode != Auto || c.Attach != portswitch.AttachAuto || c.Interface != ""
	return xdp.Options{Attach: c.Attach, BusyPoll: c.BusyPoll, Asked: asked, Demanded: c.Mode != Auto, Logger: c.Logger}
}

// throughXDP is choose for AF_XDP in this process.
func (t *Table) throughXDP(e *Entry, link netinfo.Link, answers *lookup) choice {
	t.dropShares((*xdp.Share).Detached)
	// An endpoint keeps to its first interface. Each dialled stream may have its own.
	bound := len(t.shares) > 0 && !t.dialling()
	carrier, err := portswitch.Carrier(t.host.namespace, link)
	if err != nil && bound {
		return choice{reason: err.Error()}
	} else if err != nil {
		return failed(err)
	}
	share := t.shareOn(carrier.Index)
	switch {
	case share == nil && bound:
		return choice{reason: fmt.Sprintf("the peer is reached through %s, and AF_XDP is on %s", link.Name, t.shares[0].Link().Name)}
	case share == nil:
		return t.attachFor(e, carrier)
	}
	flow, err := answers.flow()
	if err != nil {
		return choice{reason: err.Error()}
	}
	c := choice{kind: packet.XDP, reason: share.String()}
	c.hop, c.size = share.Hop(flow, link.Name)
	return c
}

func (t *Table) shareOn(index int) *xdp.Share {
	if i := slices.IndexFunc(t.shares, func(s *xdp.Share) bool { return s.Link().Index == index }); i >= 0 {
		return t.shares[i]
	}
	return nil
}

// dropShares closes those that match.
func (t *Table) dropShares(match func(*xdp.Share) bool) {
	for i, share := range slices.Backward(t.shares) {
		if match(share) {
			t.activity.Lock()
			t.shares = slices.Delete(t.shares, i, i+1)
			t.activity.Unlock()
			t.owner.RemoveMedium(share)
			share.Close()
		}
	}
}

// attachFor starts to attach, and has e looked at again afterwards.
func (t *Table) attachFor(e *Entry, link netinfo.Link) choice {
	a := t.attempts[link.Index]
	if a != nil && a.fresh {
		return failed(a.err)
	}
	if a = t.startAttempt(link); a == nil {
		return failed(errIdle)
	}
	if a.waiting = append(a.waiting, e); a.err != nil && e.route.Load().Settled {
		return failed(a.err)
	}
	return choice{reason: "AF_XDP is being set up on " + link.Name, pending: true}
}

// startAttempt returns the one that is under way, or nil if there may be none.
func (t *Table) startAttempt(link netinfo.Link) *attempt {
	for index, a := range t.attempts {
		if a.done != nil && (index == link.Index || !t.dialling()) {
			return a
		}
	}
	t.activity.Lock()
	defer t.activity.Unlock()
	if t.skipped = t.idle; t.idle {
		return nil
	}
	a := cmp.Or(t.attempts[link.Index], new(attempt))
	t.attempts[link.Index], a.done = a, make(chan struct{})
	// It outlives a Table that does not wait for it.
	t.host.retain()
	go func(done chan struct{}) {
		defer close(done)
		defer t.host.release()
		share, err := t.join(link)
		t.control.Lock()
		defer t.control.Unlock()
		t.finishAttempt(a, share, err)
	}(a.done)
	return a
}

// join does the waiting, and needs no lock.
func (t *Table) join(link netinfo.Link) (*xdp.Share, error) {
	share, err := t.host.interfaces.Join(link, t.xdpOptions(), t.owner)
	if err != nil {
		return nil, err
	}
	if err := t.host.watchAll(); err != nil {
		share.Close()
		return nil, fmt.Errorf("AF_XDP on %s: %w", link.Name, err)
	}
	return share, nil
}

func (t *Table) finishAttempt(a *attempt, share *xdp.Share, err error) {
	waiting := a.waiting
	a.done, a.waiting, a.err = nil, nil, err
	if t.handedOver {
		if share != nil {
			share.Close()
		}
		return
	}
	if share != nil {
		t.adopt(share)
	}
	a.fresh = err != nil
	for _, e := range waiting {
		t.refresh(e)
	}
	a.fresh = false
}

func (t *Table) adopt(share *xdp.Share) {
	t.activity.Lock()
	share.SetActive(!t.idle)
	t.shares = append(t.shares, share)
	t.activity.Unlock()
	t.owner.AddMedium(share)
	t.refreshAll()
}

// awaitAttempts returns once none is under way, or when giveUp is ready.
func (t *Table) awaitAttempts(giveUp <-chan time.Time) {
	t.control.Lock()
	var running []chan struct{}
	for _, a := range t.attempts {
		if a.done != nil {
			running = append(running, a.done)
		}
	}
	t.control.Unlock()
	for _, done := range running {
		select {
		case <-done:
		case <-giveUp:
			return
		}
	}
}
