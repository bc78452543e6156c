package farm

import (
	"context"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/srcp/srcp/srcp"
)

func TestAWorkerNoticesALossWhileItSendsWithAnOrderUnread(t *testing.T) {
	t.Parallel()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	listener, err := srcp.ListenStream("127.0.0.1:0", network(srcp.Config{}))
	check(err)
	defer listener.Close()
	ended := make(chan struct{}, 1)
	go func() {
		config := Worker{Sysfs: fstest.MapFS{}, OnConnect: func(trouble error) {
			if trouble != nil && strings.Contains(trouble.Error(), "goodbye") {
				ended <- struct{}{}
				cancel()
			}
		}}
		// The result is more than the stream holds, so its sending waits for a reader.
		_ = WorkChunks(ctx, listener.AddrPort().String(), config, func(context.Context, Chunk) ([]byte, error) { return make([]byte, 32<<20), nil })
		close(ended)
	}()

	conn, err := listener.AcceptConn(ctx)
	check(err)
	l := newLink(conn)
	_, err = receiveGreeting[hello](l)
	check(err)
	check(send(l, welcome{Version: firstVersion, Latest: protocolVersion}))
	_, err = receive[status](l)
	check(err)
	check(send(l, order{Chunk: &Chunk{To: 1}}))
	_, err = conn.Read(make([]byte, 1))
	check(err)
	check(send(l, order{Drop: true}))
	awaitReceipt(conn)
	_ = conn.Abort("goodbye")
	if _, noticed := <-ended; !noticed {
		t.Error("the worker never noticed that its coordinator had gone")
	}
	<-ended
}
