package pullsecret

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/api/workload"
)

func secret(kind corev1.SecretType, pairs ...string) workload.Values {
	v := workload.Values{Found: true, Type: kind, Data: map[string][]byte{}}
	for i := 0; i < len(pairs); i += 2 {
		v.Data[pairs[i]] = []byte(pairs[i+1])
	}
	return v
}

func config(auths string) workload.Values {
	return secret(corev1.SecretTypeDockerConfigJson, corev1.DockerConfigJsonKey, `{"auths":{`+auths+`}}`)
}

func matches(t *testing.T, v workload.Values, image string) string {
	t.Helper()
	logins, err := Parse(v)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint(For(image, logins))
}

func TestForms(t *testing.T) {
	for i, v := range []workload.Values{
		config(`"r.test":{"auth":"Y2k6cDpxcg=="}`),
		config(`"r.test":{"auth":"Y2k6cDpxcg","username":"other","password":"other"}`),
		config(`"r.test":{"username":"ci","password":"p:qr","email":"a@b"}`),
		secret(corev1.SecretTypeDockercfg, corev1.DockerConfigKey, `{"r.test":{"auth":"Y2k6cDpxcg=="}}`),
		secret(corev1.SecretTypeOpaque, "server", "https://r.test\n", "username", "ci\n", "password", "p:qr\n"),
	} {
		if got := matches(t, v, "r.test/app:1"); got != "[{ci p:qr}]" {
			t.Errorf("form %d gives %s", i, got)
		}
	}
}

func TestWhichImagesAServerCovers(t *testing.T) {
	for server, images := range map[string]struct{ yes, no string }{
		"https://index.docker.io/v1/": {"alpine docker.io/a/b index.docker.io/a/b registry-1.docker.io/a/b", "r.test/a"},
		"docker.io/team":              {"team/app", "alpine other/app"},
		"http://r.test:5000/v2/":      {"r.test:5000/a:1", "r.test/a r.test:5001/a alpine"},
		"r.test/team/":                {"r.test/team/a", "r.test/teams/a r.test/a"},
		"*.r.test":                    {"eu.r.test/a", "r.test/a a.eu.r.test/a eu.r.test.evil/a"},
		"[::1]:5000":                  {"[::1]:5000/a", "localhost:5000/a"},
	} {
		v := config(fmt.Sprintf(`%q:{"username":"u","password":"p"}`, server))
		for want, list := range map[string]string{"[{u p}]": images.yes, "[]": images.no} {
			for image := range strings.FieldsSeq(list) {
				if got := matches(t, v, image); got != want {
					t.Errorf("%s for %s: %s, want %s", server, image, got, want)
				}
			}
		}
	}
}

func TestTheMostSpecificComesFirst(t *testing.T) {
	v := config(`"*.test":{"username":"glob"},"r.test":{"username":"host"},"r.test/team":{"username":"path"}`)
	if got := matches(t, v, "r.test/team/app"); got != "[{path } {host } {glob }]" {
		t.Error(got)
	}
}

func TestAnErrorShowsNothingOfTheSecret(t *testing.T) {
	for _, v := range []workload.Values{{}, config(`hunter2`), config(`"r.test":{"auth":"hunter2"}`), secret("", "password", "hunter2")} {
		if _, err := Parse(v); err == nil || strings.Contains(err.Error(), "hunter") {
			t.Errorf("got %v", err)
		}
	}
}
