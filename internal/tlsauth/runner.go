package tlsauth

import (
	"cmp"
	"context"
	"crypto/tls"
	"runtime"
	"sync"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
)

// longestTurn is far more than a step's arithmetic takes. One that runs longer is
// waiting in a callback, and must not hold up the others.
const longestTurn = 50 * time.Millisecond

// turns is a semaphore. It keeps a processor free of the handshakes that peers make this process run.
// Otherwise the packets of established sessions would wait behind hundreds of them.
var turns = sync.OnceValue(func() chan struct{} { return make(chan struct{}, max(1, runtime.GOMAXPROCS(0)-1)) })

// Runner is an engine.Handshaker that runs each step on a goroutine.
type Runner struct {
	// Context ends every handshake.
	Context context.Context
	// Config returns the settings for the next handshake.
	Config func() *tls.Config
	// ServerName, unless empty, replaces that of a session.
	ServerName string
	// Apply calls f under the engine's lock, and then transmits.
	Apply func(f func(now engine.Time))
}

// Start implements engine.Handshaker.
func (r *Runner) Start(h *engine.Handshake) engine.Conversation {
	t := &task{runner: r, handshake: h}
	t.ctx, t.cancel = context.WithCancel(r.Context)
	if h.Client {
		t.Feed(nil)
	}
	return t
}

// task is one handshake. It has a goroutine only while there is input.
type task struct {
	runner    *Runner
	handshake *engine.Handshake
	ctx       context.Context
	cancel    context.CancelFunc

	mu    sync.Mutex
	input []byte
	// running is set while a goroutine runs steps, and for ever after the last.
	running bool

	// stepping guards conversation, which is nil before the first step.
	stepping     sync.Mutex
	conversation *Conversation
}

func (t *task) Feed(b []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.input = append(t.input, b...); !t.running {
		t.running = true
		go t.run()
	}
}

func (t *task) Stop() { t.cancel() }

func (t *task) run() {
	for more := true; more; {
		step, ok := t.step()
		if !ok {
			return
		}
		last := step.Result != nil || step.Err != nil
		if last || len(step.Output) > 0 {
			t.runner.Apply(func(now engine.Time) { t.handshake.Advance(now, step) })
		}
		if last {
			return
		}
		t.mu.Lock()
		more = len(t.input) > 0
		t.running = more
		t.mu.Unlock()
	}
}

// step reports false if the handshake has been stopped.
func (t *task) step() (step engine.HandshakeStep, ok bool) {
	if request := &t.handshake.HandshakeRequest; !request.Client || request.Previous != nil {
		select {
		case turns() <- struct{}{}:
		case <-t.ctx.Done():
			return step, false
		}
		endTurn := sync.OnceFunc(func() { <-turns() })
		defer endTurn()
		defer time.AfterFunc(longestTurn, endTurn).Stop()
	}
	t.stepping.Lock()
	defer t.stepping.Unlock()
	if t.ctx.Err() != nil {
		return step, false
	}
	if t.conversation == nil {
		request := t.handshake.HandshakeRequest
		request.ServerName = cmp.Or(t.runner.ServerName, request.ServerName)
		t.conversation = NewConversation(t.ctx, t.runner.Config(), request)
		context.AfterFunc(t.ctx, t.close)
	}
	t.mu.Lock()
	input := t.input
	t.input = nil
	t.mu.Unlock()
	return t.conversation.Step(input), true
}

func (t *task) close() {
	t.stepping.Lock()
	defer t.stepping.Unlock()
	t.conversation.Close()
}
