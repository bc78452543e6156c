package testkit

import (
	"os"
	"runtime"
	"strings"
	"testing"
)

// Descriptors lists the process's open descriptors, each as "NUMBER=TARGET".
func Descriptors() (open []string, err error) {
	entries, err := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		// The directory's own descriptor has gone by now.
		if target, err := os.Readlink("/dev/fd/" + entry.Name()); err == nil {
			open = append(open, entry.Name()+"="+target)
		}
	}
	return open, err
}

// CountDescriptors counts the open descriptors whose target starts with prefix,
// such as "socket:". An empty prefix counts them all.
func CountDescriptors(t testing.TB, prefix string) (count int) {
	t.Helper()
	open, err := Descriptors()
	Must(t, err)
	for _, descriptor := range open {
		if _, target, _ := strings.Cut(descriptor, "="); strings.HasPrefix(target, prefix) {
			count++
		}
	}
	return count
}

// LiveHeap returns the bytes of heap that are still reachable.
func LiveHeap() int {
	runtime.GC()
	runtime.GC() // A sync.Pool keeps its contents through one collection.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}
