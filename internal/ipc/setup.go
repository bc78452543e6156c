package ipc

import (
	"encoding/json"
	"os"
)

// Setup is the content of the daemon's lock file. It outlasts a crash, so that
// privileged programs leave the daemon's interfaces free for its return.
type Setup struct {
	Version    int             `json:"version"`
	PID        int             `json:"pid"`
	Namespace  NamespaceCookie `json:"namespace"`
	Interfaces []string        `json:"interfaces"`
}

// LockFile returns the name of the lock file that belongs to a socket.
func LockFile(socket string) string { return socket + ".lock" }

// ReadSetup returns the zero Setup if the socket has no readable lock file.
func ReadSetup(socket string) (setup Setup) {
	if encoded, err := os.ReadFile(LockFile(socket)); err != nil || json.Unmarshal(encoded, &setup) != nil {
		return Setup{}
	}
	return setup
}
