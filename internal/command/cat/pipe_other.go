//go:build !linux

package cat

import "os"

// awaitEmpty does not wait, since only Linux tells a pipe's writer what is left in it.
func awaitEmpty(*os.File) error { return nil }
