package srcpd

import (
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/srcp/srcp/internal/route/netinfo"
)

// grade is how an item of the check came out.
type grade string

const (
	gradeOK grade = "ok"
	// gradeWarn is for what costs speed, and for what cannot be told.
	gradeWarn grade = "warn"
	gradeFail grade = "fail"
)

// finding is one line of the check. Unless it is ok, its text has the remedy.
type finding struct {
	grade      grade
	item, text string
}

func anyFailed(findings []finding) bool {
	return slices.ContainsFunc(findings, func(f finding) bool { return f.grade == gradeFail })
}

// check prints what the fast path needs on the named interfaces, or on any if
// none is named, and fails if it cannot run. It attaches nothing.
func check(names []string, socket string) error {
	needAll := len(names) > 0
	links, err := examineLinks(names, socket)
	if err != nil {
		return err
	}
	enough := func(good func(linkReport) bool) bool {
		if needAll {
			return !slices.ContainsFunc(links, func(l linkReport) bool { return !good(l) })
		}
		return slices.ContainsFunc(links, good)
	}

	held, err := effectiveCapabilities()
	if err != nil {
		return err
	}
	privileges := append(checkCapabilities(held), checkLockedMemory(held, memoryNeeded(links, needAll)))
	if enough(func(l linkReport) bool { return l.served }) {
		excuse(privileges)
	}
	host := slices.Concat(checkKernel(held), privileges)

	var t table
	for _, f := range host {
		t.add(string(f.grade), f.item, f.text)
	}
	for _, l := range links {
		for _, f := range l.findings {
			t.add(string(f.grade), l.name+" "+f.item, f.text)
		}
	}
	if _, err := fmt.Print(t); err != nil {
		return err
	}
	switch usable := enough(linkReport.usable); {
	case anyFailed(host), !usable && needAll:
		return errors.New(`the fast path cannot run until each "fail" is mended; programs use UDP meanwhile`)
	case !usable:
		return errors.New("the fast path cannot run, as no interface is usable; programs use UDP meanwhile")
	}
	return nil
}

// excuse is for the privileges of a user whom a running daemon serves already.
func excuse(privileges []finding) {
	for i, f := range privileges {
		if f.grade != gradeOK {
			privileges[i] = finding{gradeWarn, f.item, "lacking, but the running srcpd's clients do not need it"}
		}
	}
}

func examineLinks(names []string, socket string) ([]linkReport, error) {
	namespace, err := netinfo.Open()
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	if len(names) == 0 {
		all, err := net.Interfaces()
		if err != nil {
			return nil, fmt.Errorf("listing the interfaces: %w", err)
		}
		for _, i := range all {
			if i.Flags&net.FlagLoopback == 0 {
				names = append(names, i.Name)
			}
		}
	}
	running := newRunningDaemon(socket)
	reports := make([]linkReport, len(names))
	for i, name := range names {
		reports[i] = examineLink(namespace, name, running)
	}
	return reports, nil
}
