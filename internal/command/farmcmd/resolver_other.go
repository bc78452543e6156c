//go:build !android || cgo

package farmcmd

const resolvesNames = true
