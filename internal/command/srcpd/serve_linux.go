package srcpd

import (
	"context"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/command/cli"
	"github.com/srcp/srcp/internal/daemon"
)

// descriptorsPerClient are its control socket and its two bells.
const descriptorsPerClient = 3

// runDaemon reports even its failure through the log, so that all of standard
// error has one format.
func runDaemon(o *options) int {
	// Losing the log's reader is no reason to stop moving packets.
	signal.Ignore(unix.SIGPIPE)
	config := o.config
	config.Logger = newLogger(o.logLevel, o.json)
	config.Version = cli.Version()
	config.KeepSetup = inRuntimeDirectory(config.Socket)
	if err := serve(cli.Interruptible(), config, o.metrics); err != nil {
		config.Logger.Error("cannot start", "error", err)
		return cli.ExitFailure
	}
	return cli.ExitSuccess
}

// serve runs the daemon until ctx ends.
func serve(ctx context.Context, config daemon.Config, metricsAddress string) (err error) {
	log := config.Logger
	// This comes first because attaching may bounce a link.
	var scrapers net.Listener
	if metricsAddress != "" {
		if scrapers, err = listenForScrapers(ctx, metricsAddress); err != nil {
			return err
		}
		defer scrapers.Close()
	}
	// Clients must be able to reach the socket's folder and read the setup file.
	unix.Umask(0o022)
	if processors := max(len(config.CPUs), 1) + 1; runtime.GOMAXPROCS(0) < processors {
		runtime.GOMAXPROCS(processors)
	}
	d, err := daemon.Start(config)
	if err != nil {
		return err
	}
	defer d.Close()
	if scrapers != nil {
		defer serveMetrics(scrapers, d.Status, log).Close()
	}
	warnOfFewDescriptors(log, config.MaxClients)

	log.Info("ready", "socket", config.Socket, "pid", os.Getpid(), "version", config.Version)
	notify(log, systemd.SdNotifyReady)
	<-ctx.Done()
	log.Info("stopping", "cause", context.Cause(ctx))
	notify(log, systemd.SdNotifyStopping)
	return nil
}

func newLogger(level slog.Level, json bool) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if json {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// notify does nothing unless a service manager has asked to be told.
func notify(log *slog.Logger, state string) {
	if _, err := systemd.SdNotify(false, state); err != nil {
		log.Warn("cannot notify the service manager", "state", state, "error", err)
	}
}

// inRuntimeDirectory reports whether systemd will clear up beside the socket,
// which it can do on a stop but not on a restart.
func inRuntimeDirectory(socket string) bool {
	socket, err := filepath.Abs(socket)
	if err != nil {
		return false
	}
	for _, directory := range filepath.SplitList(os.Getenv("RUNTIME_DIRECTORY")) {
		if within, err := filepath.Rel(directory, socket); err == nil && filepath.IsLocal(within) {
			return true
		}
	}
	return false
}

// warnOfFewDescriptors need not raise the soft limit: Go has.
func warnOfFewDescriptors(log *slog.Logger, maxClients int) {
	var limit unix.Rlimit
	if needed := descriptorsPerClient * uint64(maxClients); unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil && limit.Cur < needed {
		log.Warn("too few descriptors for --max-clients: lower it, or raise ulimit -n", "limit", limit.Cur, "needed", needed)
	}
}
