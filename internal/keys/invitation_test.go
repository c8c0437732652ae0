package keys

import (
	"reflect"
	"regexp"
	"strings"
	"testing"
)

var invitation = Invitation{URL: "tls://[fd00::1]:4222", CA: []byte("\xff\xfe certificate"), Ticket: JoinSecret("secret").Ticket("id")}

func TestATokenIsOneWordThatSaysItAll(t *testing.T) {
	text := invitation.Text()
	got, err := ParseInvitation(" " + text + "\r\n")
	if err != nil || !reflect.DeepEqual(got, invitation) || !regexp.MustCompile(`^\w[\w.-]*$`).MatchString(text) {
		t.Errorf("%s gives %+v, %v", text, got, err)
	}
}

func TestEverySlipInCopyingIsNamed(t *testing.T) {
	text := invitation.Text()
	want := func(slip, says string) {
		t.Helper()
		if _, err := ParseInvitation(slip); err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), invitation.Proof) {
			t.Errorf("%s: got %v, want %q", slip, err, says)
		}
	}
	want("", "not a join token")
	want(text[1:], "not a join token")
	want(text+".more", "damaged")
	for i := len(invitationPrefix); i < len(text); i++ {
		want(text[:i], "cut short")
		if text[i] != '.' {
			want(text[:i]+"~"+text[i+1:], "damaged")
			want(text[:i]+"\n"+text[i:], "damaged")
		}
	}
}

func TestATicketVouchesForOneIDAndNoCell(t *testing.T) {
	secret := JoinSecret("secret")
	ticket := secret.Ticket("id")
	if !secret.Signed(ticket) || secret.Signed(Ticket{ID: "other", Proof: ticket.Proof}) || JoinSecret("another").Signed(ticket) {
		t.Error("a ticket is good for another ID or secret, or not for its own")
	}
	for _, payload := range []string{"id", "host:id"} {
		if _, err := secret.Verify(payload + "." + ticket.Proof); err == nil {
			t.Errorf("a cell could join with %s", payload)
		}
	}
}
