// Package srcpd is the srcpd command: the flags, logs and metrics around package
// daemon, and the status and check subcommands.
package srcpd
