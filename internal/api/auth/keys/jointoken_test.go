package keys

import (
	"reflect"
	"regexp"
	"strings"
	"testing"
)

var joinToken = JoinToken{URL: "tls://[fd00::1]:4222", CA: []byte("\xff\xfe certificate"), SignedID: JoinSecret("secret").SignedID("id")}

func TestATokenIsOneWordThatSaysItAll(t *testing.T) {
	text := joinToken.Text()
	got, err := ParseJoinToken(" " + text + "\r\n")
	if err != nil || !reflect.DeepEqual(got, joinToken) || !regexp.MustCompile(`^\w[\w.-]*$`).MatchString(text) {
		t.Errorf("%s gives %+v, %v", text, got, err)
	}
}

func TestEverySlipInCopyingIsNamed(t *testing.T) {
	text := joinToken.Text()
	want := func(slip, says string) {
		t.Helper()
		if _, err := ParseJoinToken(slip); err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), joinToken.Proof) {
			t.Errorf("%s: got %v, want %q", slip, err, says)
		}
	}
	want("", "not a join token")
	want(text[1:], "not a join token")
	want(text+".more", "damaged")
	for i := len(joinTokenPrefix); i < len(text); i++ {
		want(text[:i], "cut short")
		if text[i] != '.' {
			want(text[:i]+"~"+text[i+1:], "damaged")
			want(text[:i]+"\n"+text[i:], "damaged")
		}
	}
}

func TestATicketVouchesForOneIDAndNoCell(t *testing.T) {
	secret := JoinSecret("secret")
	signed := secret.SignedID("id")
	if !secret.Signed(signed) || secret.Signed(SignedID{ID: "other", Proof: signed.Proof}) || JoinSecret("another").Signed(signed) {
		t.Error("a ticket is good for another ID or secret, or not for its own")
	}
	for _, payload := range []string{"id", "host:id"} {
		if _, err := secret.Verify(payload + "." + signed.Proof); err == nil {
			t.Errorf("a cell could join with %s", payload)
		}
	}
}
