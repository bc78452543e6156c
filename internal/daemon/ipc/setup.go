package ipc

import (
	"encoding/json"
	"os"
)

// Setup is the content of the daemon's setup file. It outlasts a crash, so that
// privileged programs leave the daemon's interfaces free for its return.
type Setup struct {
	Version    int             `json:"version"`
	PID        int             `json:"pid"`
	Namespace  NamespaceCookie `json:"namespace"`
	Interfaces []string        `json:"interfaces"`
}

// SetupFile returns the name of the setup file that belongs to a socket.
func SetupFile(socket string) string { return socket + ".setup" }

// ReadSetup returns the zero Setup if the socket has no readable setup file.
func ReadSetup(socket string) (setup Setup) {
	if encoded, err := os.ReadFile(SetupFile(socket)); err != nil || json.Unmarshal(encoded, &setup) != nil {
		return Setup{}
	}
	return setup
}
