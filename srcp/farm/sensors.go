package farm

import (
	"io/fs"
	"math"
	"path"
	"regexp"
	"strconv"
	"strings"
)

// reading is what a machine's sensors say. NaN is unknown.
type reading struct {
	// cpu and battery are the hottest of their kind, in °C.
	cpu, battery float64
	// charge is a percentage, and unknown unless the machine runs on its battery.
	charge float64
	// overheated is the battery's own verdict.
	overheated bool
}

// processorSensor matches the names of thermal zones and hwmon chips that are on a processor.
// Others are of radios, chargers and disks, with limits of their own, or are not temperatures.
var processorSensor = regexp.MustCompile(`(?i)cpu|soc[-_]?thermal|pkg_temp|coretemp|k10temp|zenpower|acpitz`)

// sysfs reads the files of Linux's Documentation/ABI/testing/sysfs-class-{thermal,power,hwmon}.
type sysfs struct{ fs.FS }

func (s sysfs) read() reading {
	r := reading{cpu: math.NaN(), battery: math.NaN(), charge: math.NaN()}
	for _, zone := range s.glob("class/thermal/thermal_zone*") {
		if processorSensor.MatchString(s.text(zone, "type")) {
			r.cpu = higher(r.cpu, plausible(s.number(zone, "temp")/1000))
		}
	}
	for _, chip := range s.glob("class/hwmon/hwmon*") {
		if processorSensor.MatchString(s.text(chip, "name")) {
			r.cpu = higher(r.cpu, s.hottest(chip))
		}
	}
	for _, supply := range s.glob("class/power_supply/*") {
		// A wireless mouse's battery has the scope Device.
		if s.text(supply, "type") != "Battery" || s.text(supply, "scope") == "Device" {
			continue
		}
		r.battery = higher(r.battery, plausible(s.number(supply, "temp")/10))
		r.overheated = r.overheated || s.text(supply, "health") == "Overheat"
		if s.text(supply, "status") == "Discharging" {
			r.charge = higher(r.charge, s.number(supply, "capacity"))
		}
	}
	return r
}

// hottest leaves out Tctl if the chip also gives Tdie. On some AMD processors Tctl is a value for
// controlling fans, up to 27 °C above the real temperature.
func (s sysfs) hottest(chip string) float64 {
	celsius, control, hasDie := math.NaN(), math.NaN(), false
	for _, input := range s.glob(chip + "/temp*_input") {
		value := plausible(s.number(path.Split(input)) / 1000)
		label := s.text(path.Split(strings.TrimSuffix(input, "input") + "label"))
		if label == "Tctl" {
			control = higher(control, value)
		} else {
			celsius, hasDie = higher(celsius, value), hasDie || label == "Tdie" && !math.IsNaN(value)
		}
	}
	if hasDie {
		return celsius
	}
	return higher(celsius, control)
}

func (s sysfs) glob(pattern string) []string {
	names, _ := fs.Glob(s.FS, pattern) // Only a bad pattern fails.
	return names
}

// text is empty for a file that is missing, forbidden or failing.
func (s sysfs) text(folder, file string) string {
	text, _ := fs.ReadFile(s.FS, path.Join(folder, file))
	return strings.TrimSpace(string(text))
}

func (s sysfs) number(folder, file string) float64 {
	n, err := strconv.Atoi(s.text(folder, file))
	if err != nil {
		return math.NaN()
	}
	return float64(n)
}

// plausible discards what drivers give for a sensor that is not wired, such as -273 or 255 °C.
func plausible(celsius float64) float64 {
	if celsius <= -40 || celsius >= 150 {
		return math.NaN()
	}
	return celsius
}

// higher is max, for which an unknown does not count.
func higher(a, b float64) float64 {
	if math.IsNaN(a) || b > a {
		return b
	}
	return a
}
