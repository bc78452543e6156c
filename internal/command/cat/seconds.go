package cat

import (
	"errors"
	"strconv"
	"time"
)

// seconds is a flag that takes netcat's bare number or a duration with a unit.
type seconds time.Duration

func (s *seconds) Set(text string) error {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	duration, err := time.ParseDuration(text)
	if err != nil {
		return errors.New("give a number of seconds, or a time such as 500ms or 2m")
	}
	*s = seconds(duration)
	return nil
}

func (s *seconds) String() string { return time.Duration(*s).String() }

func (*seconds) Type() string { return "seconds" }
