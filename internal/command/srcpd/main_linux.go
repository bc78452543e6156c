package srcpd

import (
	"fmt"
	"os"

	"github.com/srcp/srcp/internal/command/cli"
)

// Main runs srcpd on the process's standard files and returns its exit code.
func Main(args []string) int {
	o, err := parseOptions(args)
	switch {
	case err != nil:
		say(err.Error() + "; see srcpd --help")
		return cli.ExitUsage
	case o.help:
		_, err = fmt.Println(helpText)
	case o.version:
		_, err = fmt.Println("srcpd " + cli.Version())
	case o.command == statusCommand:
		err = showStatus(o.config.Socket, o.json)
	case o.command == checkCommand:
		err = check(o.config.Interfaces, o.config.Socket)
	default:
		return runDaemon(o)
	}
	if err != nil {
		say(err.Error())
		return cli.ExitFailure
	}
	return cli.ExitSuccess
}

func say(text string) { fmt.Fprintln(os.Stderr, "srcpd: "+printable(text)) }
