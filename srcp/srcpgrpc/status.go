package srcpgrpc

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/rpc"
)

// transportError is a status that still matches package rpc's errors, such as rpc.ErrNotRun.
type transportError struct {
	status *status.Status
	cause  error
}

func (e transportError) Error() string              { return e.status.Err().Error() }
func (e transportError) GRPCStatus() *status.Status { return e.status }
func (e transportError) Unwrap() error              { return e.cause }

// statusOf gives an error from package rpc the code that grpc-go would. ctx is the call's.
func statusOf(ctx context.Context, err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	code := codes.Unavailable
	switch is := func(target error) bool { return errors.Is(err, target) }; {
	case is(context.DeadlineExceeded):
		code = codes.DeadlineExceeded
	case is(rpc.ErrUnknownMethod):
		code = codes.Unimplemented
	case is(rpc.ErrTooLarge), is(rpc.ErrBusy):
		code = codes.ResourceExhausted
	case is(rpc.ErrHandler), is(rpc.ErrProtocol):
		code = codes.Internal
	case ctx.Err() != nil:
		code = status.FromContextError(ctx.Err()).Code()
	case is(context.Canceled), is(rpc.ErrClosed):
		code = codes.Canceled
	}
	return transportError{status.New(code, err.Error()), err}
}

// AuthInfo is the credentials.AuthInfo of a peer without TLS. Its security level is
// credentials.PrivacyAndIntegrity with a key, and otherwise credentials.NoSecurity.
type AuthInfo struct{ credentials.CommonAuthInfo }

// AuthType is "srcp".
func (AuthInfo) AuthType() string { return "srcp" }

func authInfo(keyed bool) credentials.AuthInfo {
	if keyed {
		return AuthInfo{credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}}
	}
	return AuthInfo{credentials.CommonAuthInfo{SecurityLevel: credentials.NoSecurity}}
}

// peerAt gives a peer with TLS the credentials.TLSInfo that code written for grpc-go looks for.
func peerAt(session srcp.Session, auth credentials.AuthInfo) peer.Peer {
	if state := session.TLS(); state != nil {
		info := credentials.TLSInfo{State: *state, CommonAuthInfo: credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}}
		if chain := state.PeerCertificates; len(chain) > 0 && len(chain[0].URIs) == 1 && chain[0].URIs[0].Scheme == "spiffe" {
			info.SPIFFEID = chain[0].URIs[0]
		}
		auth = info
	}
	return peer.Peer{Addr: net.UDPAddrFromAddrPort(session.Peer()), AuthInfo: auth}
}

// observers are the stats handlers of a client or a server.
type observers []stats.Handler

func (o observers) tag(ctx context.Context, info stats.RPCTagInfo) context.Context {
	for _, h := range o {
		ctx = h.TagRPC(ctx, new(info))
	}
	return ctx
}

// tell makes the event only if someone is to be told of it.
func (o observers) tell(ctx context.Context, event func() stats.RPCStats) {
	for _, h := range o {
		h.HandleRPC(ctx, event())
	}
}

func (o observers) received(ctx context.Context, client bool, message any, size int) {
	o.tell(ctx, func() stats.RPCStats {
		return &stats.InPayload{Client: client, Payload: message, Length: size, CompressedLength: size, WireLength: recordHead + size, RecvTime: time.Now()}
	})
}

func (o observers) sent(ctx context.Context, client bool, message any, size int) {
	o.tell(ctx, func() stats.RPCStats {
		return &stats.OutPayload{Client: client, Payload: message, Length: size, CompressedLength: size, WireLength: recordHead + size, SentTime: time.Now()}
	})
}

// isEOF is false for a failure whose cause happens to be io.EOF, as a context's may be.
func isEOF(err error) bool { return err == io.EOF } //nolint:errorlint // See above.
