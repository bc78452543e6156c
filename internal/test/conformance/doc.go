// Package conformance has only tests. They check that packages mpi and topo compute what
// Open MPI does from the same inputs, and need root and Debian's openmpi-bin and libopenmpi-dev.
package conformance
