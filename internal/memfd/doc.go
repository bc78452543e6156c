// Package memfd makes and checks the sealed memory files that processes share on Linux.
package memfd
