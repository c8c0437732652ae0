package ec2test

import "time"

const (
	byUser     = "Client.UserInitiatedShutdown"
	byInstance = "Client.InstanceInitiatedShutdown"
	bySpot     = "Server.SpotInstanceTermination"
	byFault    = "Server.InternalError"
)

var reasonTexts = map[string]string{
	byUser:     "User initiated shutdown",
	byInstance: "Instance initiated shutdown",
	bySpot:     "Spot instance termination",
	byFault:    "Internal error",
}

func (c *Cloud) terminateInstances(r request) (reply, error) {
	ids := r.list("InstanceId")
	if len(ids) == 0 {
		return nil, refuse("InvalidParameterCombination", "No instances specified")
	}
	if err := c.throttleInstances(r, len(ids)); err != nil {
		return nil, err
	}
	instances, err := c.lookUpAll(r, ids)
	if err != nil {
		return nil, err
	}
	type change struct {
		ID       string   `xml:"instanceId"`
		Previous stateXML `xml:"previousState"`
		Current  stateXML `xml:"currentState"`
	}
	var changes []change
	for _, i := range instances {
		previous := i.State
		c.terminate(i, byUser)
		changes = append(changes, change{i.ID, previous.xml(), i.State.xml()})
	}
	return struct {
		Changes []change `xml:"instancesSet>item"`
	}{changes}, nil
}

func (c *Cloud) terminate(i *instance, reason string) {
	if !i.ending() {
		i.powerOff(ShuttingDown, reason, c.shuttingDownFor)
	}
}

func (i *instance) stop(reason string) {
	if i.State == Pending || i.State == Running {
		i.powerOff(Stopping, reason, 0)
	}
}

func (i *instance) powerOff(state State, reason string, takes time.Duration) {
	i.State, i.StateReason, i.settlesAt, i.ShutdownAt = state, reason, time.Now().Add(takes), time.Time{}
	if i.machine != nil {
		i.machine.halt()
	}
}

func (c *Cloud) shutDown(i *instance) {
	if i.ShutdownBehavior == "terminate" {
		c.terminate(i, byInstance)
	} else {
		i.stop(byInstance)
	}
}

// ShutDown acts as if the instance's operating system had powered off.
func (c *Cloud) ShutDown(id string) {
	defer c.lock()()
	c.shutDown(c.launched(id))
}

// Crash stops an instance without warning.
func (c *Cloud) Crash(id string) {
	defer c.lock()()
	c.launched(id).stop(byFault)
}

// Reboot restarts a running instance. One that boots keeps its disk and starts
// its enabled services, but does not run its user data again.
func (c *Cloud) Reboot(id string) {
	defer c.lock()()
	c.launched(id).reboot()
}

func (i *instance) reboot() {
	switch {
	case i.State != Running:
	case i.machine == nil:
		i.Boots++
	default:
		i.ShutdownAt = time.Time{}
		i.machine.reboot()
	}
}

// GiveSpotNotice makes the instance's metadata announce its end in two minutes.
// Only Reclaim brings that end.
func (c *Cloud) GiveSpotNotice(id string) {
	defer c.lock()()
	c.launched(id).SpotNotice = time.Now().Add(2 * time.Minute)
}

// Reclaim terminates an instance as the spot market does, with or without notice.
func (c *Cloud) Reclaim(id string) {
	defer c.lock()()
	c.terminate(c.launched(id), bySpot)
}
