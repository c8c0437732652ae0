package config

import "github.com/cellactor/cellactor/commands"

func (c Config) checkPrices() error {
	names := []string{"cpuHour", "gibHour", "gpuHour"}
	for i, price := range []float64{c.Prices.CPUHour, c.Prices.GiBHour, c.Prices.GPUHour} {
		if price < 0 || price > maxCostPerHour {
			return commands.RefuseField("prices."+names[i], "must be between 0 and %d US dollars", maxCostPerHour)
		}
	}
	return nil
}
