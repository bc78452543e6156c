package engine

import "errors"

// ErrLarge is Send's answer to a message that is for Begin and Fill.
var ErrLarge = errors.New("the message is too large to copy in one step")

// Send queues copies of msgs in order, and has them sent or held for packing. It stops at the
// first that it cannot queue, and returns why. The session must not have been closed or Stopped.
//
// It is Queue and Submit, by the shortest way that gives the same result. Reading the clock
// costs as much as queueing a small message, so Send does that only if it must.
func (s *Session) Send(clock func() Time, msgs ...[]byte) (count int, err error) {
	if len(msgs) == 1 && s.maySendImmediately(len(msgs[0])) {
		if now := clock(); s.sendImmediately(now, msgs[0]) {
			s.Submit(now)
			return 1, nil
		}
	}
	for err == nil {
		if count += s.out.appendShort(msgs[count:]); count == len(msgs) {
			break
		}
		if len(msgs[count]) > LargeMessage {
			err = ErrLarge
		} else if err = s.Queue(msgs[count]); err == nil {
			count++
		}
	}
	if count > 0 && !s.submitUntimed() {
		s.Submit(clock())
	}
	return count, err
}
