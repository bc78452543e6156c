package main

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// sampleSize takes long enough for starting a process not to matter much.
const sampleSize = 256 << 20

const notes = `
Every copy is identical to the original. The rate is from file to file, and includes
starting the sender. The round trip is the median for 64 bytes between two Go
programs: TCP's sleep in package net, whereas SRCP's poll briefly first.`

const vethNotes = `TCP ran with no XDP program attached. On veth, AF_XDP copies one 1500-byte frame at
a time while TCP's offloads pass 64 KiB, so "auto" sends bulk through the socket.`

// demo uses the srcpcat in scratch, and leaves its files there.
func demo(scratch string, files []string) error {
	file := filepath.Join(scratch, "sample")
	if len(files) > 0 {
		file = files[0]
	} else if err := writeSample(file); err != nil {
		return err
	}
	want, size, err := digest(file)
	if err != nil {
		return err
	}
	link := newLink()
	fmt.Printf("Sending %.1f MB %s.\n\n", float64(size)/1e6, link.description)
	const row = "%-20s %12s %11s   %s\n"
	fmt.Printf(row, "", "rate", "round trip", "path")
	for _, via := range link.transports {
		trial := trial{link: link, via: via, srcpcat: filepath.Join(scratch, "srcpcat")}
		if via == tcp && link.xdpAttached() {
			return fmt.Errorf("an XDP program is attached, which would slow TCP down")
		}
		copied := filepath.Join(scratch, "copy")
		elapsed, path, err := trial.transfer(file, copied)
		if err != nil {
			return err
		}
		if got, _, err := digest(copied); err != nil {
			return err
		} else if got != want {
			return fmt.Errorf("%s: the copy differs from %s", via.label(), file)
		}
		if err := os.Remove(copied); err != nil {
			return err
		}
		trip, err := trial.roundTrip()
		if err != nil {
			return err
		}
		fmt.Printf(row, via.label(), fmt.Sprintf("%.2f Gbit/s", float64(size)*8/1e9/elapsed.Seconds()),
			fmt.Sprintf("%.1f µs", trip.Seconds()*1e6), path)
	}
	fmt.Println(notes)
	if link.server != nil {
		fmt.Println(vethNotes)
	}
	return nil
}

func writeSample(name string) error {
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.CopyN(file, rand.Reader, sampleSize)
	return err
}

func digest(name string) (sum [sha256.Size]byte, size int64, err error) {
	file, err := os.Open(name)
	if err != nil {
		return sum, 0, err
	}
	defer file.Close()
	hash := sha256.New()
	size, err = io.Copy(hash, file)
	return [sha256.Size]byte(hash.Sum(nil)), size, err
}
