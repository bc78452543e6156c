package mpi

import (
	"errors"
	"unsafe"
)

// directRanks is the most ranks among which Alltoallv sends every block straight to its rank.
// Up to here, forwarding would save no messages: it takes two in each round.
const directRanks = 8

// Allgatherv is Gatherv with the result on every rank. All ranks must give the same counts.
// data may be this rank's own block of all.
func Allgatherv[T any](c *Comm, data, all []T, counts []int) error {
	k := begin[T](c, callAllgatherv, 0)
	whole := k.cut("all", all, "counts", counts)
	if k.err != nil || !k.need("data", data, counts[c.rank]) {
		return k.err
	}
	copy(whole.at(c.rank), data)

	// Bruck's, as in Allgather, but in place.
	for have := 1; have < c.Size() && k.err == nil; have *= 2 {
		more, to, from := min(have, c.Size()-have), c.around(-have), c.around(have)
		sent, due := ring(whole.counts, c.rank, more), ring(whole.counts, from, more)
		if more > 1 {
			// The length of the message would only show that the sums agree.
			k.compareCounts(sent, to, due, from)
		}
		start := whole.starts[from]
		in := ring(all, start, sumOf(due))
		k.swap(ring(all, whole.starts[c.rank], sumOf(sent)), to, in, from)
		if start+len(in) > len(all) && k.err == nil {
			copy(all, in[copy(all[start:], in):])
		}
	}
	return k.err
}

// compareCounts sends counts to one rank, and checks that those from another are the ones due.
func (k *collective[T]) compareCounts(sent []int64, to int, due []int64, from int) {
	got := make([]int64, len(due))
	k.counting().swap(sent, to, got, from)
	for i := range got {
		k.agree(from, got[i], due[i])
	}
}

func sumOf(counts []int64) (sum int) {
	for _, count := range counts {
		sum += int(count)
	}
	return sum
}

var errAlltoallvOverlap = errors.New("mpi: Alltoallv needs a buf that does not overlap data")

// Alltoallv is Alltoall for blocks of any length: it sends sendCounts[i] elements of data to
// rank i, and receives recvCounts[i] from it into buf. Each slice must be as long as the sum of
// its counts, and they must not overlap. An Alltoall of sendCounts gives recvCounts.
func Alltoallv[T any](c *Comm, data []T, sendCounts []int, buf []T, recvCounts []int) error {
	k := begin[T](c, callAlltoallv, 0)
	out := k.cut("data", data, "sendCounts", sendCounts)
	in := k.cut("buf", buf, "recvCounts", recvCounts)
	if k.err != nil || !k.need("its own block of buf", in.at(c.rank), sendCounts[c.rank]) {
		return k.err
	} else if sharesMemory(data, buf) {
		return errAlltoallvOverlap
	}
	copy(in.at(c.rank), out.at(c.rank))
	longestForwarded := int64(-1)
	if c.Size() > directRanks {
		longestForwarded = bruckBlock / int64(unsafe.Sizeof(data[0]))
		k.forward(out, in, longestForwarded)
	}
	for distance := 1; distance < c.Size(); distance++ {
		to, from := c.around(distance), c.around(-distance)
		sent, due := out.at(to), in.at(from)
		if out.counts[to] <= longestForwarded {
			to = NoRank
		}
		if in.counts[from] <= longestForwarded {
			from = NoRank
		}
		if to != NoRank || from != NoRank {
			k.swap(sent, to, due, from)
		}
	}
	return k.err
}

// forward delivers every count, and the blocks of up to longest elements, by Bruck's method.
// So a rank needs a session only with a few others, and with those that have much for it.
func (k *collective[T]) forward(out, in blocks[T], longest int64) {
	carried := func(count int64) int64 {
		if count > longest {
			return 0
		}
		return count
	}
	// Block i has i ranks to go, and hops once for each bit of i.
	counts, moving := make([]int64, k.Size()), make([][]T, k.Size())
	for i := range moving {
		counts[i] = out.counts[k.around(i)]
		moving[i] = out.at(k.around(i))[:carried(counts[i])]
	}
	for hop := 1; hop < k.Size() && k.err == nil; hop *= 2 {
		var hopping []int
		var sentCounts []int64
		var sent []T
		for i := hop; i < k.Size(); i = (i + 1) | hop {
			hopping, sentCounts, sent = append(hopping, i), append(sentCounts, counts[i]), append(sent, moving[i]...)
		}
		gotCounts, length := make([]int64, len(hopping)), int64(0)
		k.counting().swap(sentCounts, k.around(hop), gotCounts, k.around(-hop))
		for _, count := range gotCounts {
			length += carried(count)
		}
		got := make([]T, length)
		k.swap(sent, k.around(hop), got, k.around(-hop))
		for n, i := range hopping {
			length := carried(gotCounts[n])
			counts[i], moving[i], got = gotCounts[n], got[:length], got[length:]
		}
	}
	for i := 1; i < k.Size(); i++ {
		from := k.around(-i)
		if k.agree(from, counts[i], in.counts[from]); k.err == nil {
			copy(in.at(from), moving[i])
		}
	}
}

func sharesMemory[T any](a, b []T) bool {
	address := func(element *T) uintptr { return uintptr(unsafe.Pointer(element)) }
	return len(a) > 0 && len(b) > 0 && address(&a[0]) <= address(&b[len(b)-1]) && address(&b[0]) <= address(&a[len(a)-1])
}
