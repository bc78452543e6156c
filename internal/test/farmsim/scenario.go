package farmsim

import (
	"math"
	"math/rand/v2"
)

// Costs is how the cost of an item varies along the job.
type Costs string

// The mean cost is the same in each. Rising and falling ones span a factor of 19.
const (
	Even    Costs = "even"
	Rising  Costs = "rising"
	Falling Costs = "falling"
	Random  Costs = "random"
)

// AllCosts lists them.
var AllCosts = []Costs{Even, Rising, Falling, Random}

func (c Costs) generate(random *rand.Rand, items int, mean float64) []float64 {
	costs := make([]float64, items)
	for i := range costs {
		along := (float64(i) + 0.5) / float64(items)
		switch c {
		case Even:
			costs[i] = mean
		case Rising:
			costs[i] = mean * (0.1 + 1.8*along)
		case Falling:
			costs[i] = mean * (1.9 - 1.8*along)
		case Random:
			costs[i] = mean * random.ExpFloat64()
		}
	}
	return costs
}

// speed is from 1 to 8, evenly on a logarithmic scale.
func speed(random *rand.Rand) float64 { return math.Pow(8, random.Float64()) }

// overhead is about what it costs to start a command.
const overhead = 0.01

// Unequal returns 10,000 items for 4 to 16 workers, which take about 100 s. Two of them start
// with speeds 1 and 8, and each changes to a new speed at some time in the run.
func Unequal(seed uint64, costs Costs) *Scenario {
	const items, seconds, meanSpeed = 10_000, 100, 3.4
	random := rand.New(rand.NewPCG(seed, 0))
	s := &Scenario{Overhead: overhead, Devices: make([]Device, 4+random.IntN(13))}
	for i := range s.Devices {
		s.Devices[i] = Device{Speed: speed(random), LaterSpeed: speed(random), ChangeAt: seconds * (0.1 + 0.8*random.Float64())}
	}
	extremes := random.Perm(len(s.Devices))
	s.Devices[extremes[0]].Speed, s.Devices[extremes[1]].Speed = 1, 8
	s.Costs = costs.generate(random, items, seconds*meanSpeed*float64(len(s.Devices))/items)
	return s
}

// Hot returns 20,000 items of random cost for 8 devices, which would take about two hours
// without heat. Each device's rise in temperature, and its time constant, are within a tenth of heat's.
func Hot(seed uint64, heat Heat) *Scenario {
	const items, devices, meanCost = 20_000, 8, 10
	random := rand.New(rand.NewPCG(seed, 1))
	vary := func(x float64) float64 { return x * (0.9 + 0.2*random.Float64()) }
	s := &Scenario{Overhead: overhead, Costs: Random.generate(random, items, meanCost)}
	for range devices {
		s.Devices = append(s.Devices, Device{Speed: speed(random), Heat: &Heat{heat.Idle, heat.Idle + vary(heat.Busy-heat.Idle), vary(heat.TimeConstant)}})
	}
	return s
}
