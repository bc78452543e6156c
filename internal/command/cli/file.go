package cli

import "os"

// SameFile reports whether a and b are open on one file. It is false if it cannot tell.
func SameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
