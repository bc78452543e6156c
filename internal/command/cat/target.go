package cat

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// target is a host, empty for every local address, and its ports. Only -z has
// more than one.
type target struct {
	host  string
	ports []uint16
}

func (t target) address(port uint16) string {
	return net.JoinHostPort(t.host, strconv.Itoa(int(port)))
}

// setListenAddress takes [HOST] PORT or HOST:PORT, for either part of which -s
// and -p may stand.
func (o *options) setListenAddress(args []string, host, service string) error {
	args = splitAddress(args)
	var argHost, argService string
	switch {
	case len(args) > 2:
		return fmt.Errorf("unexpected argument %q: use -l [HOST] PORT", args[2])
	case len(args) == 2:
		argHost, argService = args[0], args[1]
	case len(args) == 1 && service != "" && !isNumber(args[0]):
		argHost = args[0]
	case len(args) == 1:
		argService = args[0]
	}
	switch {
	case host != "" && argHost != "":
		return errors.New("the address is given twice, once with -s")
	case service != "" && argService != "":
		return errors.New("the port is given twice, once with -p")
	case service == "" && argService == "":
		return errors.New("the port is missing: use -l [HOST] PORT")
	}
	var err error
	o.target, err = o.parseLocal(cmp.Or(host, argHost), cmp.Or(service, argService))
	return err
}

// setConnectAddresses takes HOST PORT or HOST:PORT, and with -z further ports and ranges.
func (o *options) setConnectAddresses(args []string, localHost, localService string) error {
	local, err := o.parseLocal(localHost, cmp.Or(localService, "0"))
	if err != nil {
		return err
	}
	o.config.LocalAddr = local.address(local.ports[0])

	if args = splitAddress(args); len(args) < 2 || args[0] == "" {
		return errors.New("give HOST PORT to connect, or -l PORT to listen")
	}
	if len(args) > 2 && !o.scan {
		return fmt.Errorf("unexpected argument %q: only -z takes several ports", args[2])
	}
	if o.target.host, err = o.parseHost(args[0]); err != nil {
		return err
	}
	for _, arg := range args[1:] {
		first, last, err := o.parseRange(arg)
		switch {
		case err != nil:
			return err
		case first == 0:
			return errors.New("port 0 cannot be connected to: use 1 to 65535")
		case first != last && !o.scan:
			return errors.New("only -z takes a range of ports")
		}
		for port := int(first); port <= int(last); port++ {
			o.target.ports = append(o.target.ports, uint16(port))
		}
	}
	return nil
}

// splitAddress turns a leading HOST:PORT into two arguments.
func splitAddress(args []string) []string {
	if len(args) > 0 {
		if host, service, err := net.SplitHostPort(args[0]); err == nil {
			return append([]string{host, service}, args[1:]...)
		}
	}
	return args
}

func (o *options) parseLocal(host, service string) (target, error) {
	host, err := o.parseHost(host)
	if err != nil {
		return target{}, err
	}
	port, err := o.parsePort(service)
	return target{host, []uint16{port}}, err
}

func (o *options) parseHost(host string) (string, error) {
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		host = host[1 : len(host)-1]
	}
	addr, err := netip.ParseAddr(host)
	switch version := o.config.IPVersion; {
	case err != nil && host != "" && o.numeric:
		return "", fmt.Errorf("%q is not an IP address, and -n forbids looking it up", host)
	case err == nil && version != 0 && addr.Unmap().Is4() != (version == 4):
		return "", fmt.Errorf("%s is not an IPv%d address, as -%[2]d demands", host, version)
	}
	return host, nil
}

// parseRange takes FIRST-LAST, in either order as netcat does, or a single port.
func (o *options) parseRange(text string) (first, last uint16, err error) {
	from, to, _ := strings.Cut(text, "-")
	// A service's name may have a hyphen too.
	if !isNumber(from) || !isNumber(to) {
		from, to = text, text
	}
	if first, err = o.parsePort(from); err == nil {
		last, err = o.parsePort(to)
	}
	return min(first, last), max(first, last), err
}

func (o *options) parsePort(text string) (uint16, error) {
	if port, err := strconv.ParseUint(text, 10, 16); err == nil {
		return uint16(port), nil
	}
	if o.numeric {
		return 0, fmt.Errorf("port %q is not a number up to 65535, and -n forbids looking it up", text)
	}
	port, err := net.LookupPort("ip", text)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("port %q is neither a number up to 65535 nor a known service", text)
	}
	return uint16(port), nil
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }
