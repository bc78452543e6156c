// Package srcpd is the medium of the shared-memory rings to srcpd.
package srcpd
