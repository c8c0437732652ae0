package program

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Shed gives back the pages of the program's file, many of which only its start has needed.
// Any that is needed again comes from the page cache.
func Shed() {
	self, _ := os.Executable()
	mappings, _ := os.ReadFile("/proc/self/smaps") // Without it, nothing is shed.
	var from, to uintptr
	readOnly := false
	for line := range strings.Lines(string(mappings)) {
		switch fields := strings.Fields(line); {
		case !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &from, &to)
			readOnly = err == nil && !strings.Contains(fields[1], "w") && strings.HasSuffix(line, " "+self+"\n")
		case readOnly && fields[0] == "Anonymous:" && fields[1] == "0": // A loader or a debugger may have written to it.
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, from, to-from, unix.MADV_DONTNEED)
		}
	}
}
