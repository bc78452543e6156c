package main

import (
	"testing"

	"github.com/srcp/srcp/internal/test/testjob"
)

func TestTheServiceAnswers(t *testing.T) {
	if err := run(testjob.FreeAddress(t)); err != nil {
		t.Error(err)
	}
}
