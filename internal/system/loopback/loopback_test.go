package loopback

import "testing"

func TestOnlyThisMachineIsLoopback(t *testing.T) {
	for host, want := range map[string]bool{
		"localhost": true, "LocalHost:80": true, "127.0.0.2": true, "127.0.0.1:80": true, "::1": true, "[::1]": true, "[::1]:80": true,
		"": false, "0.0.0.0": false, "192.0.2.1:80": false, "::1:80": false, "localhost.example": false, "127.0.0.1.example:80": false,
	} {
		if got := Is(host); got != want {
			t.Errorf("Is(%q) = %t", host, got)
		}
	}
}
