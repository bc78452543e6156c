// Package ethtool reads and sets what the ethtool command does, through its ioctl.
//
// It does not use safchain/ethtool, which gives the kernel a stack address as an
// integer. That goes stale whenever the goroutine's stack moves.
package ethtool
