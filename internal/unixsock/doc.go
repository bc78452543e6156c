// Package unixsock tells who is at the other end of a Unix socket, on Linux. Anyone in the
// network namespace can connect to an abstract socket, so whoever serves one has to ask.
package unixsock
