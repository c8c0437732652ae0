package agentrpc

import "testing"

func TestControllerURLs(t *testing.T) {
	for text, want := range map[string]string{
		"10.0.0.5": "tls://10.0.0.5:4222", "Box.example:4300": "tls://Box.example:4300",
		"nats://box:1/": "tls://box:1", "tls://[fd00::1]": "tls://[fd00::1]:4222",
		"a, b:1": "tls://a:4222,tls://b:1",
		"":       "", "https://box": "", "tls://me:pw@box": "", "box:0": "", "box:70000": "",
		"a,": "", "0.0.0.0:4222": "", "box/path": "", "fd00::1": "",
	} {
		if got, err := ControllerURL(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gives %q, %v; want %q", text, got, err, want)
		}
	}
}
