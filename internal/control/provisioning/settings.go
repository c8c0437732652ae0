package provisioning

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/system/datadir"
	"github.com/cellactor/cellactor/internal/system/durable"
)

// cloudSettings are all that it takes to end the machines of a controller that has stopped.
type cloudSettings struct {
	Account string          `json:"account"`
	Listen  string          `json:"listen"`
	Config  json.RawMessage `json:"config"`
}

// ForgetSettings is for after a down that has left nothing.
func (c *Cells) ForgetSettings() {
	_ = os.Remove(c.Env.Dir.CloudSettings(c.Config.Provider)) // If it stays, the next down only does more work.
}

// SaveSettings tells a down with no controller how to end the cells. It comes before the first launch.
func (c *Cells) SaveSettings() error {
	for _, driver := range c.Config.Drivers {
		if driver.Name != c.Config.Provider {
			if err := os.RemoveAll(c.Env.Dir.CloudSettings(driver.Name)); err != nil {
				return err
			}
		}
	}
	switch driver := c.Config.Driver(); {
	case driver.Ephemeral && durable.ReadLine(c.Env.Dir.Provider()) != "":
		return nil // Its cells end by themselves, while the earlier provider may have left orphans.
	case !driver.Cloud:
		return durable.WriteLine(c.Env.Dir.Provider(), c.Config.Provider)
	}
	saved := cloudSettings{c.Provider.Traits().Account, c.Env.Listen, c.Config.File()}
	// The settings are removed only when a down has left no cell, and then no provider is needed.
	return errors.Join(durable.WriteJSON(c.Env.Dir.CloudSettings(c.Config.Provider), saved),
		durable.WriteLine(c.Env.Dir.Provider(), provider.None))
}

// readCloudSettings gives no name unless a controller may have left machines in a cloud.
func readCloudSettings(dir datadir.Dir, drivers []provider.Driver) (name string, saved cloudSettings, err error) {
	for _, driver := range drivers {
		if err := durable.ReadJSON(dir.CloudSettings(driver.Name), &saved); !errors.Is(err, fs.ErrNotExist) {
			return driver.Name, saved, err
		}
	}
	return "", saved, nil
}

// LastSettings changes the defaults to the provider of the last controller, and for a cloud to its whole configuration.
// Only for a cloud does it give the address that the controller listened at.
func LastSettings(dir datadir.Dir, defaults config.Config) (settings config.Config, listen string, err error) {
	name, saved, err := readCloudSettings(dir, defaults.Drivers)
	if name == "" {
		defaults.Provider = cmp.Or(durable.ReadLine(dir.Provider()), defaults.Provider)
		return defaults, "", defaults.Check()
	}
	if err == nil {
		settings, err = config.Parse(defaults, saved.Config)
	}
	if err != nil {
		err = fmt.Errorf("read %s; run up with the last configuration, and then down: %w", dir.CloudSettings(name), err)
	}
	return settings, saved.Listen, err
}

// checkOrders covers the machines that the log has only as an open launch, which names no provider and no account.
func (c *Cells) checkOrders(ordered int) error {
	name, saved, err := readCloudSettings(c.Env.Dir, c.Config.Drivers)
	if name == "" || err != nil {
		return nil //nolint:nilerr // Settings that cannot be read are about to be replaced.
	}
	if ordered > 0 && saved.Account != c.Provider.Traits().Account {
		return fmt.Errorf("the log has %d cells on order from the provider %s, in the account and region %s; "+
			"end them with cellactor down, and the credentials that they were ordered with", ordered, name, saved.Account)
	}
	return nil
}
