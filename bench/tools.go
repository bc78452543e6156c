//go:build linux

package main

import "errors"

// tool is a contender that is a program of its own.
type tool interface{ play(j *job) error }

var tools = map[string]tool{}

func installed(c string) error {
	if contenders[c] == nil {
		return errors.New("not yet")
	}
	return nil
}
