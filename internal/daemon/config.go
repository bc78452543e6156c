package daemon

import (
	"io/fs"
	"log/slog"
	"time"

	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
)

// DefaultMode keeps the socket to its user and group.
const DefaultMode fs.FileMode = 0o660

// The default limits. Each client takes 3 MiB, or 6 MiB with jumbo frames.
const (
	DefaultClientsPerUser = 256
	DefaultMaxClients     = 1024
	// DefaultPortsPerUser is also the most: half of the XDP steering map.
	DefaultPortsPerUser = 32768
)

// OwnGroup leaves the socket in the group of the process.
const OwnGroup = -1

// Config is a daemon's settings. Every field must be set, except as noted.
type Config struct {
	// Interfaces are names, without repeats. They need not exist yet.
	Interfaces []string
	// Attach may be left zero, to prefer driver mode except on virtual links.
	Attach portswitch.Attach

	// Socket is a path. Its folder is made if it is missing.
	Socket string
	Mode   fs.FileMode
	// Group is the socket's group id, or OwnGroup.
	Group int
	// KeepSetup leaves the setup file behind even after Close. That suits a
	// service manager that removes it on a stop but not on a restart.
	KeepSetup bool

	// CPUs has an entry for each worker to pin. If empty, there is one, unpinned.
	CPUs []int

	// SpinTime is how long a worker polls after the last packet, and may be zero.
	// BusyPoll is zero, or the time for SO_BUSY_POLL.
	SpinTime, BusyPoll time.Duration

	ClientsPerUser, MaxClients int
	// PortsPerUser is how many ports all of a user's clients may have added at once.
	PortsPerUser int

	// Version is the program's, for Status.
	Version string
	Logger  *slog.Logger
}
