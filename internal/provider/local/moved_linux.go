package local

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// checkPlace fails if the files have moved under a running cell, whose agent knows them
// by their old paths. The data directory is the one that holds the image cache.
func (p *Provider) checkPlace() error {
	machines, _ := p.List(context.Background()) // the first listing reports a damaged record
	here := filepath.Dir(p.options.Images)
	own, err := os.Stat(here)
	if err != nil {
		return err
	}
	for _, machine := range machines {
		r, _ := readRecord(p.cellDir(machine.ID))
		if r.Agent == nil {
			continue
		}
		there := filepath.Dir(r.Images)
		if theirs, err := os.Stat(there); err == nil && os.SameFile(own, theirs) {
			continue
		}
		if dead, _ := r.Agent.dead(); !dead {
			return fmt.Errorf("the local cell %s is still running from the data directory %s, and cannot follow it to %s; "+
				"move the directory back, and end the cells with cellactor down before you move or copy it",
				machine.ID, there, here)
		}
	}
	return nil
}

// CanAdopt implements provider.Adopter. A cluster's log may have the cells of another machine or data directory.
func (p *Provider) CanAdopt(ctx context.Context, id string) error {
	fate, err := p.Probe(ctx, id)
	if _, absent := os.Stat(p.cellDir(id)); absent != nil && err == nil && !fate.Gone {
		return fmt.Errorf("the log has the local cell %s, which is not in %s; run up with the data directory that has it",
			id, filepath.Dir(p.options.Dir))
	}
	return nil
}
