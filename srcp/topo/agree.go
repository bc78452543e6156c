package topo

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/srcp/srcp/internal/parallel/launcher"
	"github.com/srcp/srcp/srcp/mpi"
)

// maxFingerprint is the size of the array in which ranks compare their fingerprints.
const maxFingerprint = 64

// fingerprint is a short text that is the same for layouts that wire ranks alike. It leaves
// out a graph's path, which may differ between hosts.
func (l *Layout) fingerprint() string {
	if l.spec.kind == graph {
		hash, ends := sha256.New(), 0
		for rank, neighbours := range l.edges {
			_, _ = fmt.Fprintf(hash, "%q%v", l.Name(rank), neighbours) // A hash never fails.
			ends += len(neighbours)
		}
		return fmt.Sprintf("graph of %d nodes and %d edges (%.8x)", l.size, ends/2, hash.Sum(nil))
	}
	spec := l.spec
	if spec.kind == torus && len(spec.extents) == 1 {
		spec.kind = ring
	}
	text := spec.String()
	if len(text) > maxFingerprint {
		return fmt.Sprintf("%.40s... (%.8x)", text, sha256.Sum256([]byte(text)))
	}
	return text
}

// reconcile returns the layout that both the program's spec and the launcher's describe.
// Either may be empty.
func reconcile(spec, launched string, size int) (*Layout, error) {
	spec, launched = strings.TrimSpace(spec), strings.TrimSpace(launched)
	if spec == "" && launched == "" {
		return nil, fmt.Errorf("no topology is given: name one, such as mesh:0x0, with srcprun --topology or in %s", launcher.TopologyVariable)
	}
	if launched == "" {
		return Parse(spec, size)
	}
	theirs, err := parseNotation(launched)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", launcher.TopologyVariable, err)
	}
	ours, err := parseNotation(cmp.Or(spec, launched))
	if err != nil {
		return nil, err
	}
	conflict := fmt.Errorf("the program needs topology %q, but was started with %q: change or leave out srcprun's --topology, or %s",
		spec, launched, launcher.TopologyVariable)
	if ours.kind.plain() != theirs.kind.plain() || len(ours.extents) != len(theirs.extents) {
		return nil, conflict
	}
	for axis, extent := range theirs.extents {
		if ours.extents[axis] = cmp.Or(ours.extents[axis], extent); extent != 0 && ours.extents[axis] != extent {
			return nil, conflict
		}
	}
	ours.file = cmp.Or(ours.file, theirs.file)
	l, err := ours.layout(size)
	if err != nil || theirs.file == "" || theirs.file == ours.file {
		return l, err
	}
	other, err := theirs.layout(size)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", launcher.TopologyVariable, err)
	}
	if other.fingerprint() != l.fingerprint() {
		return nil, conflict
	}
	return l, nil
}

// agree parses spec and compares the result with every other rank's. A rank that cannot parse
// its own still takes part, so that the others do not wait for it.
func agree(c *mpi.Comm, spec string) (*Layout, error) {
	var mine [maxFingerprint]byte
	l, parseErr := Parse(spec, c.Size())
	if parseErr == nil {
		copy(mine[:], l.fingerprint())
	}
	all := make([][maxFingerprint]byte, c.Size())
	if err := cmp.Or(parseErr, mpi.Allgather(c, [][maxFingerprint]byte{mine}, all)); err != nil {
		return nil, err
	}
	rank := slices.IndexFunc(all, func(theirs [maxFingerprint]byte) bool { return theirs != mine })
	if rank < 0 {
		return l, nil
	}
	theirs := cmp.Or(string(bytes.TrimRight(all[rank][:], "\x00")), "no valid topology")
	return nil, fmt.Errorf("%w: rank %d has %s, but rank %d has %s: give all the same", mpi.ErrMismatch, c.Rank(), l.fingerprint(), rank, theirs)
}
