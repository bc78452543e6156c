// Package srcpgrpc runs gRPC services and their generated stubs over SRCP, without HTTP/2.
//
// A Server is a grpc.ServiceRegistrar, and a ClientConn a grpc.ClientConnInterface. Both
// ends must use this package: it does not speak gRPC's own wire protocol. docs/grpc.md says
// what of gRPC it has, and what it lacks.
package srcpgrpc
