package shm

import (
	"context"
	"net"
	"time"
)

const (
	// maxStrangers is how many connections may wait to show a secret.
	maxStrangers = 16
	// listenRetry is the pause after a shortage of descriptors.
	listenRetry = 100 * time.Millisecond
)

// listener is the state of a Hub's listening socket. It belongs to the driver's lock.
type listener struct {
	// started is set from an attempt until it fails, with err.
	started, ready bool
	err            error
}

// listening reports whether peers can connect, and sees to it that they soon can.
func (h *Hub) listening() bool {
	if !h.listener.started {
		h.listener.started = true
		h.running.Go(h.listen)
	}
	return h.listener.ready
}

func (h *Hub) listen() {
	var socket *net.UnixListener
	err := h.config.InNamespace(func() (err error) {
		socket, err = net.ListenUnix(network, h.name.address())
		return err
	})
	if err != nil {
		h.pause()
	}
	h.config.Lock.Lock()
	h.listener = listener{started: err == nil, ready: err == nil, err: err}
	h.config.Lock.Unlock()
	if socket != nil {
		defer socket.Close()
		h.accept(socket)
	}
}

func (h *Hub) accept(socket *net.UnixListener) {
	defer context.AfterFunc(h.ctx, func() { _ = socket.SetDeadline(time.Now()) })()
	strangers := make(chan struct{}, maxStrangers)
	for h.ctx.Err() == nil {
		conn, err := socket.AcceptUnix()
		if err != nil {
			h.pause()
			continue
		}
		// Those ahead leave when the Hub is closed, if not before.
		strangers <- struct{}{}
		l := h.newLink()
		h.running.Go(func() {
			l.run(func() error {
				defer func() { <-strangers }()
				return l.answer(conn)
			})
		})
	}
}

func (h *Hub) pause() {
	select {
	case <-h.ctx.Done():
	case <-time.After(listenRetry):
	}
}
