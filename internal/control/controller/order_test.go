package controller_test

import (
	"context"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/controller"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

func TestASlowCommandHoldsUpOnlyItsSender(t *testing.T) {
	secret := func(value string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: slow}, stringData: {a: " + value + "}}"
	}
	for subject, bodies := range map[string][]string{
		commands.ApplySecret: {secret("first"), secret("second")},
		commands.CreatePod:   {service("slow") + "---\n" + service("beside")}, // It is tried as a dry run first.
	} {
		t.Run(subject, func(t *testing.T) {
			// The fault: the log does not answer about anything that is named slow.
			stalled, released := make(chan struct{}), make(chan struct{})
			noteStall := sync.OnceFunc(func() { close(stalled) })
			r := start(t, func(o *setup) {
				o.Intercept = func(next controller.Outside) controller.Outside {
					return func(ctx context.Context, request reactor.Request) (reactor.Result, error) {
						if request.Message.To() == entity.LogAddress && request.From.Name == "slow" {
							noteStall()
							select {
							case <-released:
							case <-ctx.Done():
							}
						}
						return next(ctx, request)
					}
				}
			})
			sender := r.as("sender", events.Operator)
			replies := sender.subscribe("_INBOX.replies")
			send := func(subject, body string) {
				testbed.Must(t, sender.conn.PublishMsg(&nats.Msg{Subject: subject, Reply: replies.Subject, Data: []byte(body)}))
			}
			for _, body := range bodies {
				send(subject, body)
			}
			send(commands.CreatePod, service("later"))
			send(commands.DeletePod, "name: later")
			testbed.Must(t, sender.conn.Flush())
			<-stalled

			r.await(r.accept(commands.CreatePod, job("other")), commands.StageFinished)
			if len(eventsOf[events.PodCreated](r, "later")) > 0 {
				t.Error("a command has overtaken its sender's earlier one")
			}
			close(released)
			for range len(bodies) + 2 {
				if reply := next[commands.Reply](sender, replies); !reply.OK {
					t.Errorf("%s was refused: %v", reply.Name, reply.Error)
				}
			}
		})
	}
}
