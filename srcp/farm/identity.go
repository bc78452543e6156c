package farm

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
)

// identity is a digest of what decides a job's results, as far as the coordinator knows it.
type identity [sha256.Size]byte

type digester struct {
	hash.Hash
	number [8]byte
}

func (d *digester) addNumber(n int) {
	binary.LittleEndian.PutUint64(d.number[:], uint64(n))
	d.Write(d.number[:])
}

func (d *digester) addBytes(b []byte) {
	d.addNumber(len(b))
	d.Write(b)
}

// digest starts with a number of items and the job's name.
func (j *Job) digest(items int) *digester {
	d := &digester{Hash: sha256.New()}
	d.addNumber(items)
	d.addBytes([]byte(j.Name))
	return d
}

// identify returns what tells workers that a coordinator is the successor of the one they lost.
func (j *Job) identify() (id identity, err error) {
	d := j.digest(j.Items)
	for item := 0; item < j.Items && j.Input != nil; item++ {
		input := j.Input(item)
		if err := checkInput(item, input); err != nil {
			return id, err
		}
		d.addBytes(input)
	}
	if j.Source != nil {
		// Its items are not known in advance, so only a journal can show that a later job is the same.
		d.addBytes([]byte(rand.Text()))
	}
	return identity(d.Sum(nil)), nil
}

// label heads the job's journal. It leaves out the input, and the number of items if that follows from it.
func (j *Job) label() identity {
	if j.hasInput() {
		return identity(j.digest(-1).Sum(nil))
	}
	return identity(j.digest(j.Items).Sum(nil))
}

func checkInput(item int, input []byte) error {
	if len(input) > MaxInput {
		return fmt.Errorf("item %d has %d bytes of input: the most is %d", item, len(input), MaxInput)
	}
	return nil
}

// maxWholeInput is the most input that a journal of version 1 was ever written for by srcpfarm.
const maxWholeInput = 256 << 20

// readWhole turns a Source into Items and Input, for a journal whose label covers them all.
func (j *Job) readWhole() error {
	var text []byte
	starts := []uint32{0}
	for {
		input, err := j.next(context.Background(), len(starts)-1)
		switch {
		case errors.Is(err, io.EOF):
			j.Source, j.Items = nil, len(starts)-1
			j.Input = func(item int) []byte { return text[starts[item]:starts[item+1]] }
			return nil
		case err != nil:
			return err
		case len(text)+len(input)+len(starts)-1 > maxWholeInput:
			return fmt.Errorf("a journal of version 1 is for at most %d MiB of input: name a new file", maxWholeInput>>20)
		}
		text = append(text, input...)
		starts = append(starts, uint32(len(text)))
	}
}
