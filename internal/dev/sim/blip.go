package sim

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
)

// scheduleBlip cuts a service's host off for about as long as a write-off takes, and
// has something else happen meanwhile. Chance alone hardly ever lines these up.
func (w *world) scheduleBlip(within time.Duration) {
	service := func(name, timeout string) podSpec {
		return podSpec{
			name: name, image: "app", policy: corev1.RestartPolicyAlways, options: map[string]string{"healthcheck-healthy-timeout": timeout},
		}
	}
	at, race := w.between(time.Second, within/2), pick(w, "claim", "write-off", "drain")
	first, lasts := service("x", "6"), w.between(9*time.Second, 12*time.Second)
	if race == "drain" {
		first, lasts = service("x", pick(w, "0", "60")), w.between(time.Minute, longestIncident)
	}
	w.after(at, func() { w.create(first) })
	w.after(at+5*time.Second, func() {
		attempt := w.oracle.pods.latest[events.PodKey(namespace, first.name)].State.Attempt
		if !attempt.OnHost {
			return
		}
		w.happen(incidentNamed("host cut off"), attempt.Claim.Node, lasts)
		heardAgain := w.now.Add(lasts + 4*time.Second)
		switch race {
		case "claim":
			w.dice.heldUntil = map[string]time.Time{"ClaimSlot": heardAgain, "Scrub": heardAgain.Add(5 * time.Second)}
			w.after(w.between(3*time.Second, 8*time.Second), func() { w.create(service("y", "60")) })
		case "write-off":
			w.dice.heldUntil = map[string]time.Time{"WriteOff": heardAgain}
		case "drain":
			w.order("drain", attempt.Claim.Node, "")
		}
	})
}
