// Package security is the flags for keys and certificates, which all commands share.
package security

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/srcp/srcp/internal/protocol/printable"
	"github.com/srcp/srcp/srcp"
)

// Setting is one flag, and the environment variable that stands in for it.
type Setting struct {
	Flag, Variable string
	// Value is the flag's, or empty.
	Value *string
	// IsFile is clear for the server's name.
	IsFile bool
}

// InEffect is the flag's value, or else the variable's, even if another flag overrides that.
func (s Setting) InEffect() string { return cmp.Or(*s.Value, os.Getenv(s.Variable)) }

// Settings returns the flags that set fields of config.
func Settings(config *srcp.Config) []Setting {
	return []Setting{
		{"key-file", "SRCP_KEY_FILE", &config.KeyFile, true},
		{"cert-file", "SRCP_CERT_FILE", &config.CertFile, true},
		{"cert-key-file", "SRCP_CERT_KEY_FILE", &config.CertKeyFile, true},
		{"ca-file", "SRCP_CA_FILE", &config.CAFile, true},
		{"server-name", "SRCP_SERVER_NAME", &config.ServerName, false},
	}
}

// Declare adds the flags.
func Declare(flags *pflag.FlagSet, config *srcp.Config) {
	for _, s := range Settings(config) {
		flags.Func(s.Flag, "", func(text string) error {
			switch *s.Value = text; {
			case text == "" && s.IsFile:
				// An unset shell variable must not turn encryption off.
				return errors.New("it needs the name of a file")
			case text == "":
				return errors.New("it needs a name")
			case config.KeyFile != "" && config.CertFile+config.CertKeyFile+config.CAFile != "":
				return errors.New("use either --key-file or certificates")
			}
			return nil
		})
	}
}

// Check reads the files, and reports whether traffic will be encrypted.
func Check(config *srcp.Config) (encrypted bool, err error) {
	if encrypted, err = config.Encrypted(); err != nil {
		return false, errors.Unwrap(err)
	}
	if config.ServerName != "" && (!encrypted || config.WithSecurityDefaults().KeyFile != "") {
		return false, errors.New("--server-name needs certificates: give --ca-file too")
	}
	return encrypted, nil
}

// Warnings returns a Config.Logger that passes the library's warnings to say, a line at a time: refused
// peers, and files that have gone bad. It is nil if $SRCP_LOG asks for the library's own.
func Warnings(say func(line string)) *slog.Logger {
	if os.Getenv("SRCP_LOG") != "" {
		return nil
	}
	return slog.New(warnings{say: say})
}

// warnings is a slog.Handler that prints values without their keys, and so has no use for groups.
type warnings struct {
	say   func(string)
	attrs []slog.Attr
}

func (warnings) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func (w warnings) WithGroup(string) slog.Handler { return w }

func (w warnings) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warnings{w.say, slices.Concat(w.attrs, attrs)}
}

func (w warnings) Handle(_ context.Context, r slog.Record) error {
	parts := []string{strings.TrimPrefix(r.Message, "srcp: ")}
	for _, a := range slices.AppendSeq(slices.Clone(w.attrs), r.Attrs) {
		switch value := a.Value.String(); {
		case a.Key == "count" && value != "1":
			parts[len(parts)-1] += " (" + value + " times so far)"
		case a.Key != "count" && a.Key != "cause":
			parts = append(parts, value)
		}
	}
	w.say(printable.Line(strings.Join(parts, ": ")))
	return nil
}
