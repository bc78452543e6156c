package farmcmd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"

	"github.com/srcp/srcp/internal/command/security"
	"github.com/srcp/srcp/srcp"
)

// network is the flags that serve, work and run share.
type network struct {
	settings srcp.Config
	noKey    bool
}

func (n *network) declare(flags *flagSet) {
	security.Declare(flags.FlagSet, &n.settings)
	flags.BoolVar(&n.noKey, "no-key", false, "")
	flags.Func("path", "", func(text string) (err error) {
		n.settings.Path, err = srcp.ParsePath(text)
		return err
	})
}

func (n *network) check() error {
	for _, s := range security.Settings(&n.settings) {
		if n.noKey && s.IsFile && s.InEffect() != "" {
			return fmt.Errorf("--no-key contradicts --%s or $%s: give only one", s.Flag, s.Variable)
		}
	}
	return nil
}

// defaultKeyFile returns the key file to use, or "" if the user has chosen something else.
func (n *network) defaultKeyFile() (string, error) {
	n.settings.Logger = security.Warnings(func(line string) { say("%s", line) })
	if encrypted, err := security.Check(&n.settings); err != nil || encrypted || n.noKey {
		return "", err
	}
	folder, err := os.UserConfigDir()
	if err != nil {
		// Services and batch jobs often have no $HOME.
		if me, userErr := user.Current(); userErr == nil && me.HomeDir != "" {
			folder, err = filepath.Join(me.HomeDir, ".config"), nil
		}
	}
	if err != nil {
		return "", fmt.Errorf("there is no folder for the farm's key: %w; %s", err, keyChoices)
	}
	return filepath.Join(folder, "srcp", "farm.key"), nil
}

const keyChoices = "give --key-file, or --no-key to let in anyone who can reach the coordinator"

// coordinatorConfig makes the default key if that is needed and missing.
func (n *network) coordinatorConfig(quiet bool) (srcp.Config, error) {
	name, err := n.defaultKeyFile()
	if name == "" {
		return n.settings, err
	}
	if missing(name) {
		if err := createKeyFile(name); err != nil {
			return n.settings, fmt.Errorf("cannot make the farm's key: %w; %s", err, keyChoices)
		} else if !quiet {
			say("made the key %s: copy it to the same place for workers that do not share this home folder", name)
		}
	}
	n.settings.KeyFile = name
	return n.settings, nil
}

func missing(name string) bool {
	_, err := os.Stat(name)
	return errors.Is(err, fs.ErrNotExist)
}

// createKeyFile never shows half a key, and never replaces one that another coordinator has just made.
func createKeyFile(name string) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(name), ".farm.key")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = fmt.Fprintln(draft, srcp.NewKey().Export())
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if os.Link(draft.Name(), name) != nil && missing(name) {
		// Some file systems have no links.
		return os.Rename(draft.Name(), name)
	}
	return nil
}

// asWorker calls work with the settings to use, and explains a coordinator's refusal of them.
// It never goes without a key unasked, since an impostor could then choose a command's arguments.
func (n *network) asWorker(ctx context.Context, work func(srcp.Config) error) error {
	name, err := n.defaultKeyFile()
	if err != nil {
		return err
	}
	config := n.settings
	if name != "" && missing(name) {
		// A coordinator that shares this home makes the file before it listens. So wait for one to answer,
		// with a key that it is sure to refuse.
		say("there is no key at %s yet: a coordinator with this home folder makes it; from any other, copy its %s there", name, usualKeyFile)
		config.Key = srcp.NewKey()
		if err := work(config); !errors.Is(err, srcp.ErrKey) || ctx.Err() != nil {
			return err
		} else if missing(name) {
			return fmt.Errorf("this worker has no key: %s", keyRemedy(name))
		}
		config.Key = nil
	}
	if name != "" {
		config.KeyFile = name
	}
	if err = work(config); errors.Is(err, srcp.ErrKey) && name != "" {
		return fmt.Errorf("the coordinator does not have the same key as this worker: %s", keyRemedy(name))
	}
	return err
}

const usualKeyFile = "~/.config/srcp/farm.key"

func keyRemedy(name string) string {
	return fmt.Sprintf("copy the coordinator's key file, by default %s, to %s here, or name it with --key-file; "+
		"if the coordinator runs without a key, give --no-key", usualKeyFile, name)
}
