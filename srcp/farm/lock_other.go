//go:build !unix

package farm

import "os"

func lock(*os.File) error { return nil }
