package mpi

import (
	"fmt"
	"slices"
)

// bruckBlock is the largest block, in bytes, for which Alltoall trades bandwidth for fewer rounds.
const bruckBlock = 256

// Allgather is Gather with the result on every rank.
func Allgather[T any](c *Comm, data, all []T) error { return allgather(c, callAllgather, data, all) }

// allgather is Bruck's: a rank gathers the blocks that follow its own, twice as many each round.
func allgather[T any](c *Comm, kind call, data, all []T) error {
	k := begin[T](c, kind, 0)
	length := len(data)
	if !k.need("all", all, c.Size()*length) {
		return k.err
	}
	turned := make([]T, len(all))
	copy(turned, data)
	for have := 1; have < c.Size(); have *= 2 {
		more := min(have, c.Size()-have) * length
		k.swap(turned[:more], c.around(-have), turned[have*length:][:more], c.around(have))
	}
	if k.err == nil {
		copy(all, turned[copy(all[c.rank*length:], turned):])
	}
	return k.err
}

// Alltoall cuts data into Size blocks and sends one to each rank. It puts the blocks that it
// receives into buf, in order of rank. buf must be as long as data, and may be the same.
func Alltoall[T any](c *Comm, data, buf []T) error {
	k := begin[T](c, callAlltoall, 0)
	if !k.need("buf", buf, len(data)) {
		return k.err
	} else if len(data)%c.Size() != 0 {
		return fmt.Errorf("mpi: Alltoall cannot cut %d elements into %d equal blocks", len(data), c.Size())
	}
	length := len(data) / c.Size()
	block := func(blocks []T, i int) []T { return blocks[i*length:][:length] }
	if e, _ := elementsOf(block(data, 0)); len(e.bytes) > bruckBlock {
		if sharesMemory(data, buf) {
			data = slices.Clone(data)
		}
		copy(block(buf, c.rank), block(data, c.rank))
		for distance := 1; distance < c.Size(); distance++ {
			to, from := c.around(distance), c.around(-distance)
			k.swap(block(data, to), to, block(buf, from), from)
		}
		return k.err
	}

	// Bruck's: block i has i ranks to go, and hops once for each bit of i.
	moving := slices.Concat(data[c.rank*length:], data[:c.rank*length])
	out, in := make([]T, 0, len(data)), make([]T, len(data))
	for hop := 1; hop < c.Size(); hop *= 2 {
		out = out[:0]
		for i := hop; i < c.Size(); i = (i + 1) | hop {
			out = append(out, block(moving, i)...)
		}
		k.swap(out, c.around(hop), in[:len(out)], c.around(-hop))
		for i, rest := hop, in; i < c.Size(); i = (i + 1) | hop {
			rest = rest[copy(block(moving, i), rest):]
		}
	}
	for i := 0; i < c.Size() && k.err == nil; i++ {
		copy(block(buf, c.around(-i)), block(moving, i))
	}
	return k.err
}
