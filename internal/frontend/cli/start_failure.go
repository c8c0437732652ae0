package cli

import (
	"regexp"

	corev1 "k8s.io/api/core/v1"
)

// What a shell reports for a command that it cannot run, or cannot find.
const (
	exitCannotRun exitError = 126
	exitNotFound  exitError = 127
)

// runc tells why a command did not start only as text.
var (
	commandNotFound  = regexp.MustCompile(`\bexec: ".*": (executable file not found|stat .*: no such file or directory)`)
	commandCannotRun = regexp.MustCompile(`\bexec: ".*": |\bchdir to cwd \(`)
)

// startFailure gives a shell's code if the message says that the command itself, or its directory, is at fault.
func startFailure(message string) (code exitError, is bool) {
	if commandNotFound.MatchString(message) {
		return exitNotFound, true
	}
	return exitCannotRun, commandCannotRun.MatchString(message)
}

// exitOf gives the code of a container that has failed.
func exitOf(ended *corev1.ContainerStateTerminated) exitError {
	if code, is := startFailure(ended.Message); is && ended.Reason == "StartError" {
		return code
	}
	return exitError(ended.ExitCode)
}
