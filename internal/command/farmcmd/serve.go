package farmcmd

// server is srcpfarm serve.
type server struct{ jobSettings }

func (s *server) declare(flags *flagSet) { s.jobSettings.declare(flags, ":"+defaultPort) }

func (s *server) check(flags *flagSet) error {
	if err := s.jobSettings.check(flags); err != nil {
		return err
	}
	return flags.refuseArguments()
}

func (s *server) run() error { return s.coordinate(nil) }
