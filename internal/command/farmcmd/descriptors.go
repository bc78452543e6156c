package farmcmd

const (
	// filesPerJob is a socket, four pipes, a handle on the process and two temporary files.
	filesPerJob = 8
	// spareFiles is for commands that are starting, the network and the coordinator's own files.
	spareFiles = 8*maxStarting + 32
)

// fitJobs lowers a number of jobs to what the limit on open files allows, and says so.
func fitJobs(jobs int) int {
	limit := openFileLimit()
	most := max((limit-spareFiles)/filesPerJob, 1)
	if jobs <= most {
		return jobs
	}
	say("running %d jobs at once, not %d: the limit on open files is %d; lower --jobs, or raise ulimit -n to %d", most, jobs, limit, jobs*filesPerJob+spareFiles)
	return most
}
