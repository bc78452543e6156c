package srcp

import (
	"bytes"
	"context"
	"crypto/x509"
	"log/slog"
	"slices"

	"github.com/srcp/srcp/internal/follow"
	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/seal"
)

// followCredentials passes changes to the engine, until ctx ends. keys are those that it began with.
func (n *node) followCredentials(ctx context.Context, keys []Key) {
	c := &n.credentials
	rotate := func(latest []Key) {
		if slices.EqualFunc(latest, keys, func(a, b Key) bool { return bytes.Equal(a, b) }) {
			return
		}
		keys = latest
		ring, _ := seal.NewRing(keys...) // They have been checked.
		n.Apply(func(now engine.Time) { n.Engine.SetKeys(now, ring) })
		n.logger.Info("srcp: the keys have changed", "first", keys[0].Fingerprint(), "keys", len(keys))
	}
	if c.ring != nil {
		context.AfterFunc(ctx, c.ring.keys.Watch(func() { rotate(c.keys()) }))
	}
	followFiles(ctx, c.keyFile, n.logger, rotate)
	followFiles(ctx, c.own, n.logger, nil)

	var trusted []*x509.Certificate
	followFiles(ctx, c.authorities, n.logger, func(latest authorities) {
		if slices.ContainsFunc(trusted, func(old *x509.Certificate) bool { return !slices.ContainsFunc(latest.all, old.Equal) }) {
			n.Apply(n.Engine.Recheck)
			n.logger.Info("srcp: an authority has been removed, so every peer's certificate is checked again")
		}
		trusted = latest.all
	})
}

// followFiles logs their faults, and calls take with each good value. files and take may be nil.
func followFiles[T any](ctx context.Context, files *follow.Files[T], logger *slog.Logger, take func(T)) {
	if files == nil {
		return
	}
	context.AfterFunc(ctx, files.Watch(func() {
		value, trouble := files.Get()
		if trouble != nil {
			logger.Warn("srcp: a file cannot be used, so its last good contents still apply", "error", trouble)
		}
		if take != nil {
			take(value)
		}
	}))
}
