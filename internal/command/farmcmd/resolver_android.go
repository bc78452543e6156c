//go:build !cgo

package farmcmd

// Android has no resolv.conf, and only its C library can reach its resolver.
const resolvesNames = false
