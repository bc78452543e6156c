package srcpd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"github.com/srcp/srcp/internal/daemon/ipc"
)

const (
	// maxScrapers keeps HTTP connections from taking the clients' descriptors.
	maxScrapers = 32
	// scrapeTimeout is Prometheus's own default.
	scrapeTimeout = 10 * time.Second
	// scraperIdleTimeout keeps a connection across Prometheus's default interval.
	scraperIdleTimeout = 90 * time.Second
)

func listenForScrapers(ctx context.Context, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: give --metrics a free port at one of this host's addresses", err)
	}
	return netutil.LimitListener(listener, maxScrapers), nil
}

// serveMetrics answers in the background until the server is closed.
func serveMetrics(listener net.Listener, status func() ipc.Status, log *slog.Logger) *http.Server {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(status), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	errorLog := slog.NewLogLogger(log.Handler(), slog.LevelWarn)
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorLog: errorLog, ErrorHandling: promhttp.ContinueOnError}))
	server := &http.Server{
		Handler: routes, ErrorLog: errorLog,
		ReadTimeout: scrapeTimeout, WriteTimeout: scrapeTimeout, IdleTimeout: scraperIdleTimeout,
	}
	log.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("no longer serving metrics", "error", err)
		}
	}()
	return server
}
