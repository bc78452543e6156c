package follow

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFileInTheMakingIsNotTakenUp(t *testing.T) {
	name := filepath.Join(t.TempDir(), "file")
	write := func(text string) {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	synctest.Test(t, func(t *testing.T) {
		format := Format[string]{Parse: func(_ []string, texts [][]byte) (string, error) { return string(texts[0]), nil }}
		write("old")
		files, err := format.Open(name)
		if err != nil {
			t.Fatal(err)
		}
		var seen []string
		stop := files.Watch(func() {
			value, _ := files.Get()
			seen = append(seen, value)
		})
		time.Sleep(period / 2)
		for _, text := range []string{"n", "ne", "new", "new", "new"} {
			write(text)
			time.Sleep(period)
		}
		stop()
		if !slices.Equal(seen, []string{"old", "new"}) {
			t.Errorf("the values were %q", seen)
		}

		// The last good value outlasts both its watchers and its file.
		if err := os.Remove(name); err != nil {
			t.Fatal(err)
		}
		time.Sleep(period)
		_, err = format.Open(name)
		if value, trouble := files.Get(); err != nil || value != "new" || trouble == nil {
			t.Errorf("got %q, with the errors %v and %v", value, err, trouble)
		}
	})
}
