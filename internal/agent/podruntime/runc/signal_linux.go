package runc

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// The real-time signals, as the C library numbers them.
const (
	firstRealTime = 34
	lastRealTime  = 64
)

// ParseSignal reads a STOPSIGNAL, such as SIGQUIT, quit, 3 or SIGRTMIN+3. An empty
// one is SIGTERM.
func ParseSignal(text string) (unix.Signal, error) {
	if text == "" {
		return unix.SIGTERM, nil
	}
	name := strings.TrimPrefix(strings.ToUpper(text), "SIG")
	if signal := unix.SignalNum("SIG" + name); signal != 0 {
		return signal, nil
	}
	base := 0
	if rest, ok := strings.CutPrefix(name, "RTMIN"); ok {
		base, name = firstRealTime, rest
	} else if rest, ok := strings.CutPrefix(name, "RTMAX"); ok {
		base, name = lastRealTime, rest
	}
	number, err := strconv.Atoi(name)
	number += base
	if err != nil && name != "" || number < 1 || number > lastRealTime {
		return 0, fmt.Errorf("the stop signal %q is not a signal", text)
	}
	return unix.Signal(number), nil
}
