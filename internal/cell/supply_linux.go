package cell

import (
	"context"

	"github.com/cellactor/cellactor/internal/cell/sandbox"
)

// makeSandbox makes what the pod's containers share. If it fails, it leaves nothing.
func (p *pod) makeSandbox(ctx context.Context) (*sandbox.Sandbox, error) {
	o := p.runtime.options
	return sandbox.New(ctx, p.Pod, sandbox.Options{Dir: p.dir, Network: o.Network, Owner: o.Name + "/" + p.name, Log: p.log})
}

// removeSandbox follows the end of every container, and is safe to repeat.
func (p *pod) removeSandbox(ctx context.Context) error {
	if p.sandbox == nil {
		return nil
	}
	return p.sandbox.Remove(ctx)
}
