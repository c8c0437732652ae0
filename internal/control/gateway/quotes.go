package gateway

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/actors/daemonset"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/annotation"
	"github.com/cellactor/cellactor/internal/kube/placement"
	"github.com/cellactor/cellactor/internal/provider"
)

// checkCell refuses a pod whose cell is not permitted, or could never be bought.
func (u *Users) checkCell(pod *corev1.Pod) error {
	if u.Cloud != nil {
		options, _ := annotation.Parse(pod.Annotations) // Admission has refused invalid annotations.
		if err := u.Cloud.Permit(options); err != nil {
			return err
		}
	}
	catalog := u.Catalog()
	if _, err := catalog.Fit(catalog.NeedOf(pod)); err != nil && !u.expectsHost(pod) {
		return err
	}
	return nil
}

// expectsHost reports whether a pod that no cell can run has a reason to wait.
func (u *Users) expectsHost(pod *corev1.Pod) bool {
	if _, onHosts := u.Sites.Where(pod); onHosts != nil {
		return false
	}
	isHost := func(fold entity.Fold[node.State]) bool { return fold.State.Machine.IsHost() && !fold.State.Terminated }
	return u.Sites.Cells.Name == provider.None || placement.Of(&pod.Spec).Picky() || len(u.Store.Nodes.Select(isHost)) > 0
}

// withQuote adds to a dry run the cell that the dispenser would order first.
func (u *Users) withQuote(c command, pod *corev1.Pod, wait pending) pending {
	if c.rehearsal { // A registry may be slow to name the architecture.
		return wait
	}
	return func() commands.Reply {
		reply := wait()
		if !reply.OK {
			return reply
		}
		catalog := u.Catalog()
		for _, set := range u.Store.DaemonSets.Select(func(fold entity.Fold[daemonset.State]) bool { return fold.State.Exists() }) {
			catalog.Daemons = append(catalog.Daemons, placement.DaemonOf(set.State.Summary().Template(), u.Sites.Where))
		}
		need := catalog.NeedOf(pod)
		if need.Architecture == "" {
			need.Architecture = u.Architecture(c.ctx, pod)
		}
		fit, err := catalog.Fit(need)
		if err != nil {
			reply.Warnings = append(reply.Warnings, "no cell can be bought for it, so it would wait: "+err.Error())
			return reply
		}
		place := fit.Choices[0].Places[0]
		reply.Cell = &commands.Quote{Shape: place.Shape, HourlyPrice: place.HourlyPrice}
		return reply
	}
}

func (u *Users) podOutlook(c command, query commands.Get) ([]byte, error) {
	fold, err := u.findPod(c.ctx, query)
	if err != nil {
		return nil, err
	}
	if u.Cloud != nil && fold.State.Stage() == commands.StageDispatching {
		trouble := u.Cloud.Trouble(fold.State.Attempt.Claim.Node)
		return encode(commands.Outlook{Error: trouble.Error, Tries: trouble.Tries, NextTry: trouble.NextTry})
	}
	outlook, err := actors.Ask(c.ctx, u.System, protocol.AskOutlook{Pod: fold.Key}, reactor.Origin{})()
	if err != nil {
		return nil, unavailable(err)
	}
	return encode(outlook)
}
