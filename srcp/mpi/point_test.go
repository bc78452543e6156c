package mpi_test

import (
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testjob"
	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/mpi"
)

// swapped sends values to the other rank of two, directly and packed.
func swapped[T comparable](c *mpi.Comm, values ...T) error {
	got, other := make([]T, len(values)), 1-c.Rank()
	status, err := mpi.Sendrecv(c, values, other, 1, got, other, 1)
	packed, packErr := mpi.Pack(nil, values)
	unpacked, rest, unpackErr := mpi.Unpack[T](packed)
	return errors.Join(err, packErr, unpackErr, equal("the status", status, mpi.Status{Source: other, Tag: 1, Count: len(values)}),
		same("the message", got, values), same("what was packed", unpacked, values), equal("the rest", len(rest), 0))
}

type particle struct {
	Position [3]float64
	charge   int8
	Inner    struct{ Alive bool }
}

func TestEveryTypeTravels(t *testing.T) {
	testjob.Run(t, 2, func(c *mpi.Comm) error {
		return errors.Join(
			swapped(c, math.MinInt, 1), swapped[int8](c, -1), swapped[int16](c, -2), swapped[int32](c, -3), swapped[int64](c, -4),
			swapped[uint](c, 1), swapped[uint8](c, 2), swapped[uint16](c, 3), swapped[uint32](c, 4), swapped[uint64](c, 5), swapped[uintptr](c, 6),
			swapped[float32](c, 0.5), swapped(c, math.Inf(-1), math.Pi), swapped[complex64](c, 1i), swapped(c, 2+3i), swapped(c, true, false),
			swapped(c, time.Second), swapped(c, [2]int16{1, 2}), swapped(c, particle{Position: [3]float64{1, 2, 3}, charge: -1}, particle{}), swapped[int](c))
	})
}

func TestTypesWithPointersAreRefused(t *testing.T) {
	type named struct{ Name string }
	testjob.Run(t, 1, func(c *mpi.Comm) error {
		_, packErr := mpi.Pack(nil, []*int{nil})
		return errors.Join(fails(mpi.Send(c, []named{{}}, 0, 0), mpi.ErrType, "field Name", "pointer"), fails(packErr, mpi.ErrType),
			fails(onlyError(mpi.Recv(c, [][]int{nil}, 0, 0)), mpi.ErrType), fails(mpi.Bcast(c, []struct{}{{}}, 0), mpi.ErrType, "0 bytes"),
			fails(mpi.Send(c, []error{nil}, 0, 0), mpi.ErrType))
	})
}

func TestUnpackChecksWhatItReads(t *testing.T) {
	packed, err := mpi.Pack(nil, []int32{1, 2})
	must(t, err)
	_, rest, err := mpi.Unpack[float32](packed)
	must(t, fails(err, mpi.ErrType, "int32", "float32"), same("the rest", rest, packed))
	for cut := range packed {
		_, _, err = mpi.Unpack[int32](packed[:cut])
		must(t, fails(err, io.ErrUnexpectedEOF))
	}
}

func TestEverySizeArrivesWhole(t *testing.T) {
	sizes := []int{0, 1, 1500, 9 << 20}
	for _, edge := range []int{60<<10 - 41, 60 << 10, 128 << 10, 1 << 20, 1<<20 + 60<<10 - 41, 1<<20 + 60<<10} {
		sizes = append(sizes, edge-1, edge, edge+1)
	}
	// Every rank has pieces from all, itself included, on their way at once.
	testjob.Run(t, 3, func(c *mpi.Comm) error {
		for _, size := range sizes {
			var requests []*mpi.Request
			var bufs [][]byte
			for rank := range c.Size() {
				bufs = append(bufs, make([]byte, size+2))
				requests = append(requests, mpi.Isend(c, noise(c.Rank(), size), rank, 0), mpi.Irecv(c, bufs[rank], rank, 0))
			}
			err := mpi.WaitAll(requests...)
			for rank, buf := range bufs {
				err = errors.Join(err, same(fmt.Sprint("a message of ", size), buf, append(noise(rank, size), 0, 0)))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func TestAMessageMayExceedMaxMessage(t *testing.T) {
	data := slices.Repeat(noise(1, 1<<20+1), srcp.DefaultMaxMessage>>20)
	pair(t, func(c *mpi.Comm) error { return mpi.Send(c, data, 1, 0) }, func(c *mpi.Comm) error {
		buf := make([]byte, len(data))
		return errors.Join(onlyError(mpi.Recv(c, buf, 0, 0)), equal("whether it is whole", string(buf) == string(data), true))
	})
}

// The model is MPI's rule itself: a receive takes the earliest message that fits it.
func TestReceivesMatchAsTheStandardSays(t *testing.T) {
	const messages, tags = 200, 4
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			var tagOf, sizeOf, left, takes, asks []int
			for i := range messages {
				tagOf, left = append(tagOf, random.IntN(tags)), append(left, i)
				sizeOf = append(sizeOf, []int{8, small, 40_000, 70_000}[random.IntN(4)])
			}
			for len(left) > 0 {
				ask := []int{mpi.AnyTag, tagOf[left[random.IntN(len(left))]]}[random.IntN(2)]
				i := slices.IndexFunc(left, func(m int) bool { return ask == mpi.AnyTag || tagOf[m] == ask })
				asks, takes, left = append(asks, ask), append(takes, left[i]), slices.Delete(left, i, i+1)
			}
			// Either the messages or the receives all come first.
			early := int(seed % 2)
			start := func(c *mpi.Comm, each func(i int) *mpi.Request) (err error) {
				if c.Rank() != early {
					err = c.Barrier()
				}
				var requests []*mpi.Request
				for i := range messages {
					requests = append(requests, each(i))
				}
				if c.Rank() == early {
					err = c.Barrier()
				}
				return errors.Join(err, mpi.WaitAll(requests...))
			}
			pair(t, func(c *mpi.Comm) error {
				return start(c, func(i int) *mpi.Request { return mpi.Isend(c, noise(i, sizeOf[i]), 1, tagOf[i]) })
			}, func(c *mpi.Comm) error {
				var bufs [][]byte
				err := start(c, func(i int) *mpi.Request {
					bufs = append(bufs, make([]byte, sizeOf[takes[i]]))
					return mpi.Irecv(c, bufs[i], []int{0, mpi.AnySource}[random.IntN(2)], asks[i])
				})
				for i, m := range takes {
					err = errors.Join(err, same(fmt.Sprint("receive ", i), bufs[i], noise(m, sizeOf[m])))
				}
				return err
			})
		})
	}
}

func TestAReceiveThatCannotHoldItsMessageConsumesIt(t *testing.T) {
	type other struct{ A, B, C, D float64 }
	for _, size := range []int{small, large} {
		pair(t, func(c *mpi.Comm) error {
			return errors.Join(mpi.Send(c, noise(0, size), 1, 5), mpi.Send(c, make([]int32, size), 1, 5),
				mpi.Send(c, make([]particle, size/10), 1, 5), mpi.Send(c, noise(1, size), 1, 5))
		}, func(c *mpi.Comm) error {
			buf := make([]byte, size-1)
			status, err := mpi.Recv(c, buf, mpi.AnySource, mpi.AnyTag)
			return errors.Join(fails(err, mpi.ErrTruncated, fmt.Sprint(size, " elements")), same("the buffer", buf, make([]byte, size-1)),
				equal("the status", status, mpi.Status{Source: 0, Tag: 5, Count: size}),
				fails(onlyError(mpi.Recv(c, make([]float32, size), 0, 5)), mpi.ErrType, "int32", "float32"),
				fails(onlyError(mpi.Recv(c, make([]other, size), 0, 5)), mpi.ErrType), expect(c, noise(1, size), 0, 5))
		})
	}
}

func TestProbe(t *testing.T) {
	pair(t, func(c *mpi.Comm) error {
		return errors.Join(c.Barrier(), mpi.Send(c, make([]float64, large), 1, 7), mpi.Send(c, noise(0, 3), 1, 8))
	}, func(c *mpi.Comm) error {
		_, found, err := c.Iprobe(mpi.AnySource, mpi.AnyTag)
		err = errors.Join(err, equal("an early probe", found, false), c.Barrier())
		status, probeErr := c.Probe(mpi.AnySource, mpi.AnyTag)
		err = errors.Join(err, probeErr, equal("the status", status, mpi.Status{Source: 0, Tag: 7, Count: large}),
			onlyError(mpi.Recv(c, make([]float64, status.Count), status.Source, status.Tag)))
		for !found && err == nil {
			status, found, err = c.Iprobe(0, 8)
		}
		return errors.Join(err, expect(c, noise(0, status.Count), 0, 8))
	})
}

func TestTestAndWaitAny(t *testing.T) {
	pair(t, func(c *mpi.Comm) error {
		return errors.Join(c.Barrier(), mpi.Send(c, noise(0, small), 1, 1), c.Barrier(), mpi.Send(c, noise(1, large), 1, 0))
	}, func(c *mpi.Comm) error {
		buf := make([]byte, large)
		requests := []*mpi.Request{mpi.Irecv(c, buf, 0, 0), nil, mpi.Irecv(c, make([]byte, small), 0, 1)}
		_, done, err := requests[0].Test()
		err = errors.Join(err, equal("an early test", done, false), c.Barrier())
		index, status, anyErr := mpi.WaitAny(requests...)
		err = errors.Join(err, anyErr, equal("the index", index, 2), equal("the tag", status.Tag, 1), c.Barrier())
		for !done && err == nil {
			_, done, err = requests[0].Test()
		}
		index, _, anyErr = mpi.WaitAny(nil)
		return errors.Join(err, anyErr, same("the message", buf, noise(1, large)), equal("the index of nothing", index, -1))
	})
}

func TestOperationsGoOnWhileARankComputes(t *testing.T) {
	// A rank that waits on a channel makes no call.
	sent, received := make(chan struct{}), make(chan struct{})
	pair(t, func(c *mpi.Comm) error {
		err := mpi.Send(c, noise(0, large), 1, 0)
		close(sent)
		request := mpi.Isend(c, noise(1, 8<<20), 1, 1)
		<-received
		return errors.Join(err, mpi.WaitAll(request))
	}, func(c *mpi.Comm) error {
		request := mpi.Irecv(c, make([]byte, large), 0, 0)
		<-sent
		defer close(received)
		return errors.Join(mpi.WaitAll(request), expect(c, noise(1, 8<<20), 0, 1))
	})
}

func TestASendIsOnTheWireWhenItReturns(t *testing.T) {
	const rounds = 50
	sizes := []int{60_000, 8, 8, 8, 8, 8, 8, 8, 8, 60_000, large}
	pair(t, func(c *mpi.Comm) (err error) {
		var total uint64
		for _, size := range slices.Repeat(sizes, rounds) {
			before := bytesSent(c.Stats())
			total += uint64(size)
			if err := mpi.Send(c, make([]byte, size), 1, 0); err != nil {
				return err
			}
			if after := bytesSent(c.Stats()); after < total || after-before < uint64(size) {
				return fmt.Errorf("a send of %d bytes returned when %d had left", size, after-before)
			}
		}
		return nil
	}, func(c *mpi.Comm) (err error) {
		for buf, i := make([]byte, large), 0; i < rounds*len(sizes) && err == nil; i++ {
			_, err = mpi.Recv(c, buf, 0, 0)
		}
		return err
	})
}

func TestUnexpectedMessagesTakeBoundedMemory(t *testing.T) {
	// Together they are 200 MB, and more than can be offered at once.
	const messages, size, bound = 20_000, 10_000, 32 << 20
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, data := heap(), noise(0, size)
	pair(t, func(c *mpi.Comm) error {
		var requests []*mpi.Request
		for i := range messages {
			requests = append(requests, mpi.Isend(c, data, 1, i))
		}
		return mpi.WaitAll(requests...)
	}, func(c *mpi.Comm) error {
		const offered = 16_384
		if _, err := c.Probe(0, offered); err != nil {
			return err
		}
		_, beyond, err := c.Iprobe(0, messages-1)
		if grown := heap() - before; grown > bound || beyond {
			return fmt.Errorf("the heap grew by %d bytes, and the last envelope came: %v", grown, beyond)
		}
		var requests []*mpi.Request
		for tag := messages - 1; tag >= 0; tag-- {
			// Too short a buffer spares the test the transfers.
			requests = append(requests, mpi.Irecv(c, []byte{}, 0, tag))
		}
		for _, r := range requests {
			err = errors.Join(err, fails(onlyError(r.Wait()), mpi.ErrTruncated))
		}
		return err
	})
}

func TestGoroutinesShareARank(t *testing.T) {
	const goroutines, rounds = 8, 40
	testjob.Run(t, 2, func(c *mpi.Comm) error {
		var all sync.WaitGroup
		errs, other := make([]error, goroutines), 1-c.Rank()
		for tag := range goroutines {
			all.Go(func() {
				for i := 0; i < rounds && errs[tag] == nil; i++ {
					data := noise(tag+i, []int{small, small, 50_000, large}[(tag+i)%4])
					sending := mpi.Isend(c, data, other, tag)
					errs[tag] = errors.Join(expect(c, data, other, tag), mpi.WaitAll(sending))
				}
			})
		}
		all.Wait()
		return errors.Join(errs...)
	})
}

func TestWrongArgumentsAreErrors(t *testing.T) {
	var none *mpi.Comm
	one := []int{1}
	testjob.Run(t, 1, func(c *mpi.Comm) error {
		status, err := mpi.Sendrecv(c, one, mpi.NoRank, 0, one, mpi.NoRank, 0)
		_, splitErr := none.Dup()
		return errors.Join(err, equal("the status of NoRank", status, mpi.Status{Source: mpi.NoRank, Tag: mpi.AnyTag}),
			fails(mpi.Send(c, one, 1, 0), nil, "destination is 1", "0 to 0"), fails(mpi.Send(c, one, mpi.AnySource, 0), nil, "destination"),
			fails(mpi.Send(c, one, 0, mpi.AnyTag), nil, "tag is -1"), fails(onlyError(mpi.Recv(c, one, -3, 0)), nil, "source is -3"),
			fails(onlyError(c.Probe(0, -2)), nil, "tag"), fails(mpi.Bcast(c, one, 1), nil, "root is 1"),
			fails(mpi.Gather(c, one, nil, 0), nil, "Gather needs 1 elements in all"), fails(mpi.Allreduce(c, one, one, nil), nil, "nil"),
			fails(mpi.Send(none, one, 0, 0), nil, "Init"), fails(none.Barrier(), nil), fails(mpi.Alltoall(none, one, one), nil), fails(splitErr, nil),
			fails(new(mpi.Comm).Finalize(), nil), fails(onlyError(new(mpi.Request).Wait()), nil))
	})
}

func bytesSent(stats srcp.Stats) uint64 { return stats.UDP.BytesSent + stats.SHM.BytesSent }
