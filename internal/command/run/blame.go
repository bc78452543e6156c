package run

import (
	"fmt"
	"time"
)

// abortTime is how long a rank that has aborted has to exit. Abort itself can take a second.
const abortTime = 3 * time.Second

// noteExit notes how a rank has ended. The first failure is the job's, unless a rank has
// aborted: the others fail because of that one, and often exit before it.
func (j *job) noteExit(r *rank) {
	f := r.failure()
	switch {
	case r == j.aborter:
		j.aborter, j.terminate = nil, time.After(errorTime)
		if f != nil {
			j.failure = &failure{f.code, blameAbort(r.number, f)}
		}
	case f != nil && j.failure == nil:
		delay := errorTime
		if number, found := j.server.Aborter(); found {
			f.reason = blameAbort(number, f)
			if number >= 0 && number < len(j.ranks) && !j.ranks[number].ended {
				j.aborter, delay = j.ranks[number], abortTime
			}
		}
		j.fail(*f, delay)
	}
}

func blameAbort(aborter int, f *failure) string {
	return fmt.Sprintf("rank %d aborted the job; %s", aborter, f.reason)
}
