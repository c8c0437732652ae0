package cli

import (
	"fmt"
	"time"

	"github.com/cellactor/cellactor/internal/audit"
)

// price never gives a time that has none as free.
func price(usage audit.Usage) string {
	dollars := fmt.Sprintf("$%.4f", usage.Dollars)
	if usage.Dollars > 0 && dollars == "$0.0000" {
		dollars = "<$0.0001"
	}
	switch usage.UnpricedMillis {
	case 0:
		return dollars
	case usage.Millis:
		return "unknown"
	}
	return dollars + " + unknown"
}

// cellTime keeps milliseconds only below a minute.
func cellTime(millis int64) string {
	if millis < time.Minute.Milliseconds() {
		return (time.Duration(millis) * time.Millisecond).String()
	}
	seconds := (millis + 500) / 1000
	if seconds < 3600 {
		return fmt.Sprintf("%dm%02ds", seconds/60, seconds%60)
	}
	return fmt.Sprintf("%dh%02dm%02ds", seconds/3600, seconds/60%60, seconds%60)
}
