package cat_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// frame has the values of the fields that tshark was asked for. Commas part
// those of a field that occurs several times.
type frame map[string]string

func needTshark(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("tshark"); err != nil {
		t.Skip("tshark is not installed: apt-get install tshark")
	}
}

// dissect runs tshark with the dissector, and fails on any error of Lua's.
func dissect(t *testing.T, file io.Reader, fields []string, options ...string) (frames []frame) {
	t.Helper()
	// Wireshark runs no script for root, and others may not reach the checkout.
	const nobody = 65534
	home, err := os.MkdirTemp(filepath.Dir(binary), "tshark")
	must(t, err)
	must(t, os.Chmod(home, 0o755))
	for name, source := range map[string]io.Reader{"srcp.lua": open(t, "../../../hack/srcp.lua", os.O_RDONLY), "pcap": file} {
		content, err := io.ReadAll(source)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(home, name), content, 0o600))
		must(t, os.Chmod(filepath.Join(home, name), 0o644))
	}
	fields = append([]string{"_ws.lua.error", "_ws.malformed"}, fields...)
	args := append([]string{"-n", "-X", "lua_script:srcp.lua", "-r", "pcap", "-T", "fields"}, options...)
	for _, field := range fields {
		args = append(args, "-e", field)
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "tshark", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = home, []string{"HOME=" + home}, &stderr
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	out, err := cmd.Output()
	if err != nil || strings.Contains(stderr.String(), "Lua") {
		t.Fatalf("tshark: %v: %s", err, &stderr)
	}
	for line := range strings.Lines(string(out)) {
		f := frame{}
		for i, value := range strings.Split(strings.TrimSuffix(line, "\n"), "\t") {
			f[fields[i]] = value
		}
		// Wireshark also says the latter wherever the dissector does.
		if f["_ws.lua.error"] != "" || f["_ws.malformed"] != "" && f["srcp.malformed"] == "" {
			t.Fatalf("frame %d: %v", len(frames)+1, f)
		}
		frames = append(frames, f)
	}
	return frames
}

// flag reads a Boolean, whose spelling depends on tshark's version.
func (f frame) flag(field string) bool { return f[field] == "1" || f[field] == "True" }

// expect compares fields with a list of name=value, less their prefix "srcp.".
// The value * is any but none.
func (f frame) expect(t *testing.T, what, list string) {
	t.Helper()
	spelling := strings.NewReplacer("True", "1", "False", "0")
	for pair := range strings.FieldsSeq(list) {
		name, want, _ := strings.Cut(pair, "=")
		got, asked := f["srcp."+name]
		if got = spelling.Replace(got); !asked || got != want && (want != "*" || got == "") {
			t.Errorf("%s: %s is %q, want %q", what, name, got, want)
		}
	}
}
