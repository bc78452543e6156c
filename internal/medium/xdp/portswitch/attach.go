package portswitch

// Attach is the user's choice of where the XDP program runs.
type Attach uint8

// The choices. Package srcp documents them.
const (
	AttachAuto Attach = iota
	AttachDriver
	AttachGeneric
)
