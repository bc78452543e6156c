package route

import (
	"errors"
	"fmt"
	"time"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/medium/xdp"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/route/netinfo"
)

// harmlessWait is how long Close waits for an attachment that changes no setting. It is
// enough for one that succeeds. One that finds the queue taken goes on for two seconds.
const harmlessWait = 250 * time.Millisecond

// NoPath is the error for a user who demanded a fast path and cannot have it.
func NoPath(cause error) error {
	remedy := "the path auto falls back to UDP"
	if errors.Is(cause, bpf.ErrOccupied) {
		remedy = "stop its owner, which bpftool net shows, or use the path auto, which shares it if that is srcpd and otherwise falls back to UDP"
	}
	return fmt.Errorf("%w: %w; %s", packet.ErrNoPath, cause, remedy)
}

// Prepare does what need not wait for a peer. For a path that the user demanded it waits for
// the outcome, which can take seconds, and may be repeated. Otherwise it only begins.
func (t *Table) Prepare() error {
	t.control.Lock()
	defer t.control.Unlock()
	err := t.host.namespace.Err()
	switch {
	case err != nil:
	case t.config.Mode == Daemon:
		err = t.demandDaemon()
	case t.config.Mode == XDP:
		err = t.attachEarly()
	// Attaching may interrupt the link, and these may never have a peer behind it.
	case t.config.Mode == Auto && !t.dialling() && !t.socket.Local.Addr().IsLoopback():
		t.link.Call()
		_ = t.attachEarly() // Each route gives the reason.
	}
	if err != nil && t.config.Mode.Demanded() {
		return NoPath(err)
	}
	t.prepared.Store(true)
	return nil
}

// Prepared reports whether Prepare has succeeded, and would again. It never waits.
func (t *Table) Prepared() bool {
	if !t.prepared.Load() || t.config.Mode != Daemon {
		return t.prepared.Load()
	}
	_, err := t.link.Rings(0)
	return err == nil
}

// attachEarly attaches if the interface does not depend on the first peer.
func (t *Table) attachEarly() (err error) {
	var link netinfo.Link
	switch addr := t.socket.Local.Addr(); {
	case len(t.shares) > 0:
		return nil
	case t.config.Interface != "":
		link, err = t.host.namespace.LinkByName(t.config.Interface)
	case !addr.IsUnspecified() && !addr.IsLoopback():
		link, err = t.host.namespace.LinkHolding(addr)
	case t.config.Mode == XDP && !t.prepared.Load():
		return portswitch.CheckPrivileges()
	default:
		return nil
	}
	if err != nil || t.leavesAlone(link) {
		return err
	}
	if link, err = portswitch.Carrier(t.host.namespace, link); err != nil {
		return err
	}
	if t.config.Mode == Auto {
		t.startAttempt(link)
		return nil
	}
	share, err := t.join(link)
	if err == nil {
		t.adopt(share)
	}
	return err
}

// SetActive with false says that the program has closed all that uses the Table, and may exit at
// any moment. If nothing else needs the card's settings changed, it restores them, and so
// may wait for the kernel. A Table starts active.
func (t *Table) SetActive(active bool) {
	t.activity.Lock()
	for _, share := range t.shares {
		share.SetActive(active)
	}
	if t.idle = !active; active && t.skipped {
		t.skipped = false
		t.refreshAll()
	}
	t.activity.Unlock()
}

// Settle follows SetActive(false), for an attachment that is under way and may change settings.
func (t *Table) Settle() {
	// Only a user who asked for XDP has settings changed.
	if t.xdpOptions().Asked {
		t.awaitAttempts(nil)
	}
}

// HandOver gives up the fast paths, which are steered by port and so go with the port.
func (t *Table) HandOver() {
	t.control.Lock()
	defer t.control.Unlock()
	t.handedOver = true
	t.dropShares(func(*xdp.Share) bool { return true })
	t.dropRings()
	t.refreshAll()
}

// Close releases everything. No other call may follow.
func (t *Table) Close() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	if t.link != nil {
		t.link.Close()
	}
	t.workers.Wait()
	t.SetActive(false)
	t.Settle()
	t.HandOver()
	t.awaitAttempts(time.After(harmlessWait))
	t.host.release()
}
