package memfd_test

import (
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/memfd"
	"github.com/srcp/srcp/internal/test/testkit"
)

// Older kernels, such as 6.1, end the allocation at any signal.
func TestSignalsDoNotSpoilAnAllocation(t *testing.T) {
	const size = 16 << 20
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread := unix.Gettid()
	var signals sync.WaitGroup
	defer signals.Wait()
	signals.Go(func() {
		for range 20 {
			_ = unix.Tgkill(os.Getpid(), thread, unix.SIGURG) // The runtime's own, which it ignores.
			time.Sleep(time.Millisecond)
		}
	})
	fd, err := memfd.Allocate("test", size)
	testkit.Must(t, err)
	defer unix.Close(fd)
	var file unix.Stat_t
	testkit.Must(t, unix.Fstat(fd, &file))
	testkit.Equal(t, "the bytes allocated", file.Blocks*512, size)
}

func TestOnlyAFileWithEverySealIsSealed(t *testing.T) {
	fd, err := memfd.Allocate("test", 4096)
	testkit.Must(t, err)
	defer unix.Close(fd)
	testkit.Must(t, memfd.Seal(fd, unix.F_SEAL_SHRINK))
	testkit.Equal(t, "sealed as asked", memfd.IsSealed(fd, unix.F_SEAL_SHRINK), true)
	testkit.Equal(t, "sealed further", memfd.IsSealed(fd, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW), false)

	other, err := os.Open(os.DevNull)
	testkit.Must(t, err)
	defer other.Close()
	testkit.Equal(t, "another kind of file is sealed", memfd.IsSealed(int(other.Fd()), 0), false)
}
