package kafka

import "github.com/rcrowley/go-metrics"

// noMeters is a registry for sarama that measures nothing. The first real meter
// would start a goroutine that never ends, and go-metrics' own switch,
// UseNilMetrics, would also silence the program that imports us.
type noMeters struct {
	metrics.Registry // stays empty
}

func newNoMeters() metrics.Registry {
	return noMeters{Registry: metrics.NewRegistry()}
}

// GetOrRegister gives a no-op metric of the kind that the constructor makes,
// without calling it. sarama registers only these three kinds.
func (r noMeters) GetOrRegister(name string, constructor any) any {
	switch constructor.(type) {
	case func() metrics.Meter:
		return metrics.NilMeter{}
	case func() metrics.Histogram:
		return metrics.NilHistogram{}
	case func() metrics.Counter:
		return metrics.NilCounter{}
	default:
		return r.Registry.GetOrRegister(name, constructor)
	}
}
