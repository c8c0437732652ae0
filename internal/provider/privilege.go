package provider

// A Privilege is something that a pod may ask for, and that reaches beyond the
// pod into the machine. Where the machine is somebody's computer, the
// configuration says which are allowed.
type Privilege string

// The privileges, as the configuration names them.
const (
	// Privileged is a privileged container, and whatever else amounts to one.
	Privileged  Privilege = "privileged"
	HostPID     Privilege = "hostPID"
	HostIPC     Privilege = "hostIPC"
	HostPath    Privilege = "hostPath"
	HostNetwork Privilege = "hostNetwork"
	HostPorts   Privilege = "hostPorts"
)

// Privileges lists them all.
var Privileges = []Privilege{Privileged, HostPID, HostIPC, HostPath, HostNetwork, HostPorts}
