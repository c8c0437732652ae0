package gateway

import (
	"cmp"
	"time"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cellactor/cellactor/actors/deletion"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/access"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

const (
	// maxOpenDeletions bounds the open deletions, since each commit of a pod is checked against all of them.
	maxOpenDeletions = 256
	// deletionHold is how long an answer waits for the deletion to finish. A client's shortest try is longer.
	deletionHold = 800 * time.Millisecond
	deletionPoll = 2 * time.Millisecond
)

// deletePods holds up its sender's later commands until the pods of a small set have recorded their deletion.
func (u *Users) deletePods(c command, request commands.DeleteSet) (pending, error) {
	if err := completeSet(c, &request); err != nil {
		return nil, err
	}
	// The set must have the pods that the sender's earlier commands create. Their deadlines come before this one's.
	c.earlier.Wait()
	if err := c.ctx.Err(); err != nil {
		return nil, unavailable(err)
	}
	begun, err := u.findSet(request)
	if err != nil {
		return nil, err
	}
	if c.origin.DryRun {
		return ready(u.deletionReply(request, deletion.State{Begun: begun})), nil
	}
	if open := u.Registry.OpenDeletions(); open >= maxOpenDeletions {
		return nil, commands.Refuse(commands.Unavailable, "%d sets of pods are being deleted; try again", open)
	}
	// A repeat must arrive at the same entity, where the first answer is kept.
	id := cmp.Or(c.origin.Request, uuid.NewString())
	accepted := u.ask(c, protocol.BeginDeletion{ID: id, SetDeletionBegun: begun})()
	if !accepted.OK {
		return nil, accepted.Error
	}
	state := u.Registry.Deletion(id)
	for until := time.Now().Add(deletionHold); state.Open && time.Now().Before(until) && backoff.Sleep(c.ctx, deletionPoll); {
		state = u.Registry.Deletion(id)
	}
	reply := u.deletionReply(request, state)
	reply.Seq = accepted.Seq
	return ready(reply), nil
}

// completeSet checks a request, fills in its namespaces, and checks that the sender may use them.
func completeSet(c command, request *commands.DeleteSet) error {
	ways := 0
	for _, chosen := range []bool{len(request.Pods) > 0, request.LabelSelector != "", request.All} {
		if chosen {
			ways++
		}
	}
	switch grace := request.GracePeriodSeconds; {
	case ways != 1:
		return commands.Refuse(commands.Invalid, "give exactly one of pods, labelSelector and all")
	case grace != nil && *grace < 0:
		return commands.RefuseField("gracePeriodSeconds", "must not be negative")
	case len(request.Pods) > commands.MaxPodsPerSet:
		return commands.Refuse(commands.TooLarge, "pods has %d entries, and the limit for one command is %d",
			len(request.Pods), commands.MaxPodsPerSet)
	case request.AllNamespaces && (request.Namespace != "" || len(request.Pods) > 0):
		return commands.RefuseField("allNamespaces", "cannot be combined with namespace or pods")
	case request.AllNamespaces:
		return access.CheckNamespace(c.user, "")
	}
	request.Namespace = cmp.Or(request.Namespace, commands.DefaultNamespace)
	if problems := validation.IsDNS1123Label(request.Namespace); len(problems) > 0 {
		return commands.RefuseField("namespace", "%s", problems[0])
	}
	if len(request.Pods) == 0 {
		return access.CheckNamespace(c.user, request.Namespace)
	}
	for i, named := range request.Pods {
		key, err := keyOf(events.KindPod, cmp.Or(named.Namespace, request.Namespace), named.Name)
		if err := cmp.Or(err, c.mayTouch(key)); err != nil {
			return blame(err, i, len(request.Pods))
		}
		request.Pods[i].Namespace = key.Namespace
	}
	return nil
}

// findSet gives the event for a request, as the pods stand now.
func (u *Users) findSet(request commands.DeleteSet) (events.SetDeletionBegun, error) {
	begun := events.SetDeletionBegun{GracePeriodSeconds: request.GracePeriodSeconds}
	if len(request.Pods) > 0 {
		found := map[events.Key]bool{}
		for _, named := range request.Pods {
			if uid, err := u.findToDelete(named); err == nil && !found[keyOfPod(named)] {
				found[keyOfPod(named)] = true
				begun.Pods = append(begun.Pods, events.PodRef{Namespace: named.Namespace, Name: named.Name, UID: uid})
			}
		}
		begun.Count = len(begun.Pods)
		return begun, nil
	}
	begun.Namespace, begun.LabelSelector = request.Namespace, request.LabelSelector
	members, err := protocol.MembersOf(begun.PodSet)
	if err != nil {
		return begun, commands.RefuseField("labelSelector", "%v", err)
	}
	if !request.All && members.Unselective() {
		return begun, commands.RefuseField("labelSelector", "is blank; all deletes every pod")
	}
	for item := range u.Store.Pods.All() {
		if outline := pod.Outline(item); outline != nil && members.Has(outline) {
			begun.Count++
		}
	}
	return begun, nil
}

func keyOfPod(named commands.Get) events.Key { return events.PodKey(named.Namespace, named.Name) }

// findToDelete gives a pod's UID, or the refusal that a deletion of it alone would get.
func (u *Users) findToDelete(named commands.Get) (string, error) {
	fold := u.Store.Pods.Get(keyOfPod(named))
	if fold.Quarantine != "" {
		return "", commands.Refuse(commands.Internal, "%s is quarantined: %s", fold.Key, fold.Quarantine)
	}
	return fold.State.UID(), fold.State.Find(named.Name, named.UID)
}

// deletionReply goes by what was recorded, so that a repeat names the same pods.
func (u *Users) deletionReply(request commands.DeleteSet, state deletion.State) commands.Reply {
	reply := commands.Reply{Unchanged: state.Begun.Count == 0, Deleting: &commands.Deleting{Pods: state.Begun.Count, Done: !state.Open}}
	uids := map[events.Key]string{}
	for _, ref := range state.Begun.Pods {
		uids[events.PodKey(ref.Namespace, ref.Name)] = ref.UID
	}
	for _, named := range request.Pods {
		uid := uids[keyOfPod(named)]
		item := commands.Reply{OK: true, UID: uid}
		if uid == "" || named.UID != "" && named.UID != uid {
			_, err := u.findToDelete(named)
			item = refusal(cmp.Or[error](err, commands.Refuse(commands.NotFound, "pod %q not found", named.Name)))
		}
		item.Namespace, item.Name = named.Namespace, named.Name
		reply.Items = append(reply.Items, item)
	}
	return reply
}
