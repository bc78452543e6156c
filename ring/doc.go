// Package ring provides lock-free single-producer single-consumer rings over
// shared memory, in the format of Linux's AF_XDP rings.
//
// A ring is an array of entries, whose length is a power of two, and two 32-bit
// indices that only grow, wrapping at 2^32. The producer writes entries and then
// advances its index; the consumer reads them and then advances its own. Each
// side remembers the other's index and looks again only when it runs out, and
// announces a whole batch with one store, so that the two rarely contend for a
// cache line.
//
// The other side may be the kernel, another process or another goroutine, and
// need not be trusted. Whatever it writes, no method panics, blocks or touches
// memory outside the ring. It can still make a [Consumer] yield stale or
// arbitrary entries without end, so validate each entry and bound each batch.
// It must not be able to shrink the mapping: seal a memfd with F_SEAL_SHRINK.
package ring
