package gateway

import (
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

func arrivalOf(user, subject string, size int) arrival {
	return arrival{
		&nats.Msg{Subject: subject, Data: make([]byte, size), Header: nats.Header{}}, command{user: events.User{Name: user}}, time.Unix(1, 0),
	}
}

// flood gives how many are let in before the first refusal.
func flood(t *testing.T, in *intake, a arrival) (admitted int) {
	for ; ; admitted++ {
		if err := in.admit(a); err != nil {
			if commands.CodeOf(err) != commands.Unavailable {
				t.Errorf("the refusal is %v", err)
			}
			return admitted
		}
	}
}

func TestAFloodLeavesRoomForOthersAndForDeletions(t *testing.T) {
	for size, half := range map[int]int{0: maxWaiting / 2, 1<<20 - 100: maxWaitingBytes>>21 + 1} {
		var in intake
		in.open(1_000_000)
		for _, c := range []struct {
			user, subject string
			least, most   int
		}{
			{"first", commands.CreatePod, half, half}, {"second", commands.CreatePod, half - 1, half}, {"third", commands.CreatePod, 0, 0},
			{"first", commands.DeletePod, half / 5, half / 4}, {"third", commands.DeletePod, half / 5, half / 4},
			{"fourth", commands.DeletePod, 0, 0},
		} {
			if got := flood(t, &in, arrivalOf(c.user, c.subject, size)); got < c.least || got > c.most {
				t.Errorf("%s gets %d of %s with %d bytes in, want %d to %d", c.user, got, c.subject, size, c.least, c.most)
			}
		}
		for in.busy() {
			in.leave(*<-in.queue)
		}
		if got := flood(t, &in, arrivalOf("first", commands.CreatePod, size)); got != half {
			t.Errorf("afterwards %d get in", got)
		}
	}
}

func TestEachUserHasARate(t *testing.T) {
	var in intake
	in.open(100)
	later := arrivalOf("first", commands.CreatePod, 0)
	later.at = later.at.Add(time.Second / 2)
	for i, a := range []arrival{
		arrivalOf("first", commands.CreatePod, 0), arrivalOf("second", commands.CreatePod, 0), arrivalOf("first", commands.DeletePod, 0), later,
	} {
		if got, want := flood(t, &in, a), []int{100, 100, 100, 50}[i]; got != want {
			t.Errorf("flood %d gets %d in, want %d", i, got, want)
		}
	}
}

func TestATryThatHasBeenOvertakenIsDropped(t *testing.T) {
	var in intake
	in.open(100)
	for i, try := range []string{"1", "3", "2", "1", "3", "4"} {
		a := arrivalOf("first", commands.CreatePod, 0)
		a.origin.Request, a.msg.Header[commands.HeaderTry] = "request", []string{try}
		if err := in.admit(a); errors.Is(err, errOvertaken) != (i == 2 || i == 3) {
			t.Errorf("message %d, of try %s, gives %v", i, try, err)
		}
	}
}
