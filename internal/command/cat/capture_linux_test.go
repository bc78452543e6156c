package cat_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/gopacket/gopacket/pcapgo"

	"github.com/srcp/srcp/internal/protocol/wire"
)

func captureName(t *testing.T) string { return filepath.Join(t.TempDir(), "pcap") }

// recordedTypes counts the packets of a capture over IPv4, which must end whole.
func recordedTypes(t *testing.T, name string) map[wire.Type]int {
	t.Helper()
	const ipAndUDP = 28
	r, err := pcapgo.NewReader(open(t, name, os.O_RDONLY))
	must(t, err)
	for counts := map[wire.Type]int{}; ; {
		frame, _, err := r.ReadPacketData()
		if errors.Is(err, io.EOF) {
			return counts
		}
		must(t, err)
		var h wire.Header
		must(t, h.Parse(frame[ipAndUDP:]))
		counts[h.Type]++
	}
}

func TestCaptureIsCompleteAfterASignalOrAFailure(t *testing.T) {
	interrupted, failed := captureName(t), captureName(t)
	l, address := process{stdin: silent(t)}.listen(t, "--pcap", failed)
	stdin, feed := pipe(t)
	c := process{stdin: stdin}.start(t, address, "--pcap", interrupted)
	put(t, feed, "hello")
	l.out.await(t, "hello")
	c.signal(syscall.SIGTERM)
	c.fails("SIGTERM")
	l.fails("SIGTERM")
	for _, name := range []string{interrupted, failed} {
		if types := recordedTypes(t, name); types[wire.TypeOpen] == 0 || types[wire.TypeClose] == 0 {
			t.Errorf("packets by type: %v", types)
		}
	}
}

func TestCaptureThatCannotBeWritten(t *testing.T) {
	for name, cause := range map[string]string{
		filepath.Join(t.TempDir(), "missing", "pcap"): "no such file", t.TempDir(): "is a directory", "/dev/full": "no space left",
	} {
		process{}.start(t, "-l", "127.0.0.1:0", "--pcap", name).fails("cannot write the capture " + name + ": " + cause)
	}
	for _, name := range []string{"", "-"} {
		process{}.start(t, "-l", "127.0.0.1:0", "--pcap", name).exits(2, patience).saidOnly("name of a file")
	}
}

func TestCaptureFailureSparesTheTransfer(t *testing.T) {
	name, text := captureName(t), random(1<<20)
	must(t, syscall.Mkfifo(name, 0o600))
	reader := open(t, name, os.O_RDONLY|syscall.O_NONBLOCK)
	l, address := process{}.listen(t, "--pcap", name)
	must(t, reader.Close())
	process{stdin: fileOf(t, text)}.start(t, address).succeeds()
	l.fails("all else succeeded, but the capture " + name + " is incomplete: broken pipe")
	l.wrote(text)
}

func TestCaptureSparesTheOtherFiles(t *testing.T) {
	key := process{}.start(t, "--new-key").succeeds().out.String()
	file, alias := fileOf(t, key), captureName(t)
	must(t, os.Symlink(file.Name(), alias))
	args := []string{"-l", "127.0.0.1:0", "--pcap", alias}
	process{stdin: file}.start(t, args...).fails("is also standard input")
	process{stdout: open(t, alias, os.O_WRONLY)}.start(t, args...).fails("is also standard output")
	process{env: []string{"SRCP_KEY_FILE=" + file.Name()}}.start(t, args...).fails("is also the key file")
	process{}.start(t, append(args, "--key-file", file.Name())...).fails("is also the key file")
	if left, err := os.ReadFile(alias); err != nil || string(left) != key {
		t.Errorf("the file now holds %q, %v", left, err)
	}
}
