//go:build linux

package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// results is what --out writes, and what the plots are drawn from.
type results struct {
	// The machine is the client's.
	Processor string `json:"processor"`
	Cores     int    `json:"cores"`
	Kernel    string `json:"kernel"`
	Go        string `json:"go"`
	// Network is "veth" or "two hosts".
	Network string                 `json:"network"`
	Date    string                 `json:"date"`
	Seconds float64                `json:"seconds_each"`
	Repeats int                    `json:"repeats"`
	Suites  map[string]suiteResult `json:"suites"`
}

type suiteResult struct {
	Measurements []measurement `json:"measurements"`
	Targets      []verdict     `json:"targets"`
}

// measurement is one cell, with a sample from each repeat.
type measurement struct {
	Work      string    `json:"work"`
	Contender string    `json:"contender"`
	Figure    string    `json:"figure"`
	Median    float64   `json:"median"`
	Least     float64   `json:"least"`
	Most      float64   `json:"most"`
	Samples   []float64 `json:"samples"`
}

// verdict is how a target came out.
type verdict struct {
	Work   string  `json:"work"`
	Figure string  `json:"figure"`
	Of     string  `json:"of"`
	Value  float64 `json:"value"`
	Bound  string  `json:"bound"`
	Met    bool    `json:"met"`
}

func newResults(o options) *results {
	r := &results{
		Cores: runtime.NumCPU(), Go: runtime.Version(), Network: "veth", Date: time.Now().Format(time.DateOnly),
		Seconds: o.duration.Seconds(), Repeats: o.repeats, Suites: map[string]suiteResult{},
	}
	if o.server.IsValid() {
		r.Network = "two hosts"
	}
	var system unix.Utsname
	if unix.Uname(&system) == nil {
		r.Kernel = unix.ByteSliceToString(system.Release[:])
	}
	info, _ := os.ReadFile("/proc/cpuinfo") // The name is only a label.
	if name := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); name != nil {
		r.Processor = string(name[1])
	}
	return r
}

func (r *run) result() suiteResult {
	result := suiteResult{Targets: r.verdicts}
	for _, c := range r.table.rows {
		for _, c.figure = range r.table.figures[c.work] {
			if s := r.table.samples[c]; len(s) > 0 {
				result.Measurements = append(result.Measurements, measurement{c.work, c.contender, c.figure, r.table.median(c), slices.Min(s), slices.Max(s), s})
			}
		}
	}
	return result
}

func (r *results) write(folder string) error {
	encoded, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, "results.json"), append(encoded, '\n'), 0o644)
}
