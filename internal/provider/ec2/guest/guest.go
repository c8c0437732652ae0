// Package guest is the agent of a cell that is an EC2 instance.
package guest

import (
	"context"
	"log/slog"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/agent/uplink"
	"github.com/cellactor/cellactor/internal/cell"
	"github.com/cellactor/cellactor/internal/cell/gpu"
	"github.com/cellactor/cellactor/internal/cell/network"
	"github.com/cellactor/cellactor/internal/keeper"
	"github.com/cellactor/cellactor/internal/logtail"
	"github.com/cellactor/cellactor/internal/provider/ec2/boot"
)

// loginPatience is how long an absent controller holds up a pull.
const loginPatience = 10 * time.Second

// Run is the agent, in the directory that the user data has prepared. It may power
// the machine off, and otherwise leaves the pod running however it ends. o.Args
// must lead to Keep.
func Run(ctx context.Context, o keeper.Options) error {
	settings, err := boot.ReadSettings(o.Dir)
	if err != nil {
		return err
	}
	logPath := shareLog(&o)
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	dog := newWatchdog(filepath.Join(o.Dir, "watchdog.json"), settings, o.Log)
	background.Go(func() { dog.run(ctx) })

	service := newMetadata()
	self, err := service.describe(ctx)
	if err != nil {
		return err
	}
	describeGPUs(ctx, o.Log)
	info, err := nodeInfo(self, o)
	if err != nil {
		return err
	}
	containers, err := keeper.Open(ctx, o)
	if err != nil {
		return err
	}
	defer containers.Close()
	remote := uplink.Remote{URL: settings.ControllerURL, CA: settings.CA, Node: self.id, Token: self.token}
	conn, err := uplink.DialRemote(filepath.Join(o.Dir, "agent.nk"), remote, o.Log)
	if err != nil {
		return err
	}
	defer conn.Close()
	link := uplink.New(conn, o.Log)
	defer link.Stop()
	link.SendSigns(uplink.Signs{PeakMemory: containers.PeakMemory, Log: func() string { return logtail.Of(logPath) }})
	err = link.Add(agent.Config{
		Node: self.id, Info: info, Heartbeat: settings.Heartbeat.Duration,
		Runtime: containers, Disk: agent.File(filepath.Join(o.Dir, "ledger.json")),
	})
	if err != nil {
		return err
	}
	dog.signs.Store(&signs{heard: func() time.Time { return link.Heard(self.id) }, busy: containers.Busy})
	background.Go(func() { watchSpot(ctx, service.get, self.id, link.Notify) })
	o.Log.Info("the agent is running", "node", self.id)
	return containers.Serve(ctx, link)
}

// shareLog has the agent's lines, and its crash, go to the keeper's log too. That one
// file then tells what happened on the cell, across restarts of either.
func shareLog(o *keeper.Options) (path string) {
	file, err := keeper.OpenLog(o.Dir)
	if err == nil {
		o.Log, path = slog.New(slog.NewMultiHandler(o.Log.Handler(), slog.NewJSONHandler(file, nil))), file.Name()
		err = debug.SetCrashOutput(file, debug.CrashOptions{})
	}
	if err != nil {
		o.Log.Warn("the controller will not have all of this log if the cell is lost", "error", err)
	}
	return path
}

// Keep is the keeper that Run starts.
func Keep(ctx context.Context, o keeper.Options) error {
	self, err := newMetadata().describe(ctx)
	if err != nil {
		return err
	}
	return keeper.Main(ctx, o, cell.Options{
		Network: network.Direct, Site: self.site, DeviceSpecs: gpu.SpecDirs,
		CloudLogins: &cell.CloudLogins{Node: self.id, Patience: loginPatience},
	})
}

func nodeInfo(self instance, o keeper.Options) (events.NodeInfo, error) {
	capacity, err := cell.CapacityWithGPUs(o.Dir, gpu.SpecDirs)
	return events.NodeInfo{Address: self.site.Host.String(), Architecture: runtime.GOARCH, AgentVersion: o.Build, Capacity: capacity}, err
}
