package farmcmd

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/srcp/srcp/internal/test/testlan"
)

// at gives a process a configuration folder of its own.
func (p *process) at(home string) *process {
	p.Env = append(os.Environ(), "XDG_CONFIG_HOME="+filepath.Join(p.Dir, home))
	return p
}

func TestDefaultKeyKeepsStrangersOut(t *testing.T) {
	f := newFolder(t)
	server := f.serve("--items 3").at("head")
	work := func(flags string) *process {
		return f.srcpfarm("work --path udp --sysfs . " + server.address() + flags + " -- echo {}")
	}
	work("").at("node").exits(1).says("has no key: copy .*/node/srcp/farm.key")
	work("").exits(1).says("not have the same key.*copy")
	work(" --no-key").exits(1).says("the same key")
	server.says("made the key .*/head/srcp/farm.key")
	info, err := os.Stat(filepath.Join(f.path, "head/srcp/farm.key"))
	must(t, err)
	equal(t, info.Mode(), fs.FileMode(0o600))
	work("").at("head").exits(0)
	equal(t, server.exits(0).stdout.String(), numbers(3))
}

func TestWorkerStartsBeforeTheKeyIsMade(t *testing.T) {
	f := newFolder(t)
	_, host := testlan.Pair(t)
	worker := f.srcpfarm("work 127.0.0.1 --path udp --sysfs . -- echo {}").at("home")
	host.Start(worker.Cmd)
	worker.says("waiting for the coordinator")
	server := f.srcpfarm("run --listen :7200 --path udp --items 4 --jobs 1 --workers 2 -- echo {}").at("home")
	host.Start(server.Cmd)
	equal(t, server.exits(0).stdout.String(), numbers(4))
	worker.exits(0)
}

func TestBothEndsMustAskToRunOpen(t *testing.T) {
	f := newFolder(t)
	server := f.serve("--items 3 --no-key").at("head")
	f.work(server, "", "echo stranger").exits(1).says("give --no-key")
	f.work(server, "--no-key", listItems).exits(0)
	equal(t, server.exits(0).stdout.String(), numbers(3))
	equal(t, f.read("head/srcp/farm.key"), "")
}
