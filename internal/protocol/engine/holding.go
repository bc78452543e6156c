package engine

import "github.com/srcp/srcp/internal/protocol/packet"

// This file is how a sender holds back messages so that they share packets, as Nagle's
// algorithm does. Only the messages of a burst are held.

// submit returns how many bytes have been queued since the last call.
func (o *sender) submit() (size int) {
	size, o.submitted = int(o.end-o.submitted), o.end
	return size
}

func (o *sender) setNoHold(noHold bool) { o.noHold = noHold }

func (o *sender) holding() bool { return o.heldUntil != Never }

func (o *sender) mayHold(now Time) bool { return !o.noHold && now < o.heldUntil }

func (o *sender) hold(now Time) { o.heldUntil = now.Add(holdTime) }

func (o *sender) release() { o.heldUntil = Never }

func (o *sender) releaseIfDue(now Time) {
	if now >= o.heldUntil {
		o.release()
	}
}

// batchIsReady reports whether enough is held to be worth sending before its time.
func (o *sender) batchIsReady() bool {
	return o.stall.obstacle == noObstacle && int(o.end-o.next) >= o.batchPayload
}

// holdTail follows a full batch that medium carried. What is left came with the last
// message or so, and its wait starts now.
func (o *sender) holdTail(now Time, medium packet.Medium) {
	if !o.holding() || int(o.end-o.next) >= o.batchPayload {
		return
	}
	if o.heldUntil = now.Add(tailHoldTime); medium != packet.Socket {
		// Only the socket has a cost for each batch, so elsewhere waiting saves nothing.
		o.release()
	}
}
