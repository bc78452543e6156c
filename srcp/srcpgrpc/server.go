package srcpgrpc

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"reflect"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/rpc"
)

// Server serves gRPC services to this package's clients. It is safe for concurrent use.
type Server struct {
	config    rpc.ServerConfig
	limits    limits
	unary     grpc.UnaryServerInterceptor
	stream    grpc.StreamServerInterceptor
	observers observers
	calls     *rpc.Server
	// These are set by Listen.
	auth  credentials.AuthInfo
	local net.Addr

	mu       sync.Mutex
	services map[string]grpc.ServiceInfo
	// misuse is what RegisterService had no way to return.
	misuse error
}

var _ grpc.ServiceRegistrar = (*Server)(nil)

// NewServer returns a server without services.
func NewServer(config srcp.Config, options ...ServerOption) *Server {
	s := &Server{config: rpc.ServerConfig{Network: config}, limits: defaultLimits, services: map[string]grpc.ServiceInfo{}}
	for _, apply := range options {
		apply(s)
	}
	s.config.MaxMessage = s.limits.outer()
	s.calls = rpc.NewServer(s.config)
	return s
}

// RegisterService implements grpc.ServiceRegistrar. Where grpc-go would exit, Listen and Serve fail.
func (s *Server) RegisterService(desc *grpc.ServiceDesc, service any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, taken := s.services[desc.ServiceName]; taken {
		s.misuse = errors.Join(s.misuse, fmt.Errorf("srcpgrpc: the service %s is registered twice", desc.ServiceName))
		return
	}
	if want := reflect.TypeOf(desc.HandlerType); service != nil && want != nil && !reflect.TypeOf(service).Implements(want.Elem()) {
		s.misuse = errors.Join(s.misuse, fmt.Errorf("srcpgrpc: %T does not implement %v", service, want.Elem()))
		return
	}
	info := grpc.ServiceInfo{Metadata: desc.Metadata}
	add := func(m *method) {
		m.server, m.service, m.fullName = s, service, "/"+desc.ServiceName+"/"+m.Name
		info.Methods = append(info.Methods, m.MethodInfo)
		s.calls.HandleStream(m.fullName, m.serve)
	}
	for _, d := range desc.Methods {
		add(&method{MethodInfo: grpc.MethodInfo{Name: d.MethodName}, unary: d.Handler})
	}
	for _, d := range desc.Streams {
		add(&method{MethodInfo: grpc.MethodInfo{Name: d.StreamName, IsClientStream: d.ClientStreams, IsServerStream: d.ServerStreams}, stream: d.Handler})
	}
	s.services[desc.ServiceName] = info
}

// GetServiceInfo is that of grpc.Server, and lets package reflection register.
func (s *Server) GetServiceInfo() map[string]grpc.ServiceInfo {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.services)
}

// ListenAndServe is Listen and Serve.
func (s *Server) ListenAndServe(address string) error {
	if _, err := s.Listen(address); err != nil {
		return err
	}
	return s.Serve()
}

// Listen binds to a UDP address such as ":7000", and returns it with its port.
func (s *Server) Listen(address string) (netip.AddrPort, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.misuse != nil {
		return netip.AddrPort{}, s.misuse
	}
	bound, err := s.calls.Listen(address)
	if err == nil {
		s.auth, s.local = authInfo(s.calls.Encrypted()), net.UDPAddrFromAddrPort(bound)
	}
	return bound, err
}

// Serve takes calls until Stop or GracefulStop, and then returns nil. It must follow Listen.
func (s *Server) Serve() error {
	s.mu.Lock()
	misuse := s.misuse
	s.mu.Unlock()
	if misuse != nil {
		return misuse
	}
	return s.calls.Serve()
}

// GracefulStop refuses new calls, and waits for those in progress. Stop ends the wait.
func (s *Server) GracefulStop() { _ = s.calls.Shutdown(context.Background()) }

// Stop cancels the calls in progress.
func (s *Server) Stop() { _ = s.calls.Close() }
