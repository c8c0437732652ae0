// Package guest is the agent of a cell that is an EC2 instance.
package guest

import (
	"context"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/agent/podruntime/gpu"
	"github.com/cellactor/cellactor/internal/agent/podruntime/network"
	"github.com/cellactor/cellactor/internal/agent/podruntime/podimage"
	"github.com/cellactor/cellactor/internal/agent/shim"
	"github.com/cellactor/cellactor/internal/agent/uplink"
	"github.com/cellactor/cellactor/internal/api/output/logtail"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/provider/ec2/boot"
)

// loginTimeout is how long an absent controller holds up a pull.
const loginTimeout = 10 * time.Second

// Run is the agent, in the directory that the user data has prepared. It may power
// the machine off, and otherwise leaves the pod running however it ends. o.Args
// must lead to RunShim.
func Run(ctx context.Context, o shim.Options) error {
	settings, err := boot.ReadSettings(o.Dir)
	if err != nil {
		return err
	}
	logPath := shareLog(&o)
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	dog := newWatchdog(recordFile, settings, o.Log)
	background.Go(func() { dog.run(ctx) })

	service := newMetadata()
	self, err := service.describe(ctx)
	if err != nil {
		return err
	}
	describeGPUs(ctx, o.Log)
	capacity, err := podruntime.CapacityWithGPUs(o.Dir, gpu.SpecDirs)
	if err != nil {
		return err
	}
	containers, err := shim.Open(ctx, o)
	if err != nil {
		return err
	}
	defer containers.Close()
	keeper, err := openKeeper(o, settings, self)
	if err != nil {
		return err
	}
	info := events.NodeInfo{Address: self.site.Host.String(), Capacity: capacity, MicroVM: events.MicroVMCell, NetworkRules: true}
	link, err := uplink.Start(uplink.Node{
		Dir:         o.Dir,
		Controller:  uplink.Remote{URL: settings.ControllerURL, CA: settings.CA, Node: self.id, Token: self.token},
		Agent:       agent.Config{Heartbeat: settings.Heartbeat.Duration, Info: info},
		Runtime:     func(workload.Observer) (workload.Runtime, error) { return keptRuntime{containers, keeper}, nil },
		Diagnostics: uplink.Diagnostics{PeakMemory: containers.PeakMemory, Log: func() string { return logtail.Of(logPath) }},
		Log:         o.Log,
	})
	if err != nil {
		return err
	}
	defer link.Close()
	keeper.Controller = link
	background.Go(func() { keeper.Run(ctx) })
	dog.signs.Store(&signs{heard: func() time.Time { return link.Heard(self.id) }, busy: keptRuntime{containers, keeper}.mustStayUp})
	if self.isSpot {
		background.Go(func() { watchSpot(ctx, service.get, self.id, link.Notify) })
	}
	return containers.Serve(ctx, keeper)
}

// shareLog has the agent's lines, and its crash, go to the shim's log too. That one
// file then tells what happened on the cell, across restarts of either.
func shareLog(o *shim.Options) (path string) {
	file, err := shim.OpenLog(o.Dir)
	if err == nil {
		o.Log, path = slog.New(slog.NewMultiHandler(o.Log.Handler(), slog.NewJSONHandler(file, nil))), file.Name()
		err = debug.SetCrashOutput(file, debug.CrashOptions{})
	}
	if err != nil {
		o.Log.Warn("the controller will not have all of this log if the cell is lost", "error", err)
	}
	return path
}

// RunShim is the shim that Run starts.
func RunShim(ctx context.Context, o shim.Options) error {
	service := newMetadata()
	self, err := service.describe(ctx)
	if err != nil {
		return err
	}
	return shim.Main(ctx, o, podruntime.Options{
		Network: network.Direct, Site: self.site, DeviceSpecs: gpu.SpecDirs,
		OwnKernel: true, TellsPlaces: true, AwaitCredentials: service.awaitCredentials,
		CloudLogins: &podimage.CloudLogins{Node: self.id, Timeout: loginTimeout},
	}, podruntime.New)
}
