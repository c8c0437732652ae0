package pullsecret

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func FuzzParse(f *testing.F) {
	const logins = `{"https://*.example.com:5000/v1/team":{"auth":"Y2k6aHVudGVyMg=="},"docker.io":{"username":"ci","password":"hunter2"}}`
	testbed.Seed(f, 200, logins, `{"auths":`+logins+`}`)
	f.Fuzz(func(t *testing.T, data []byte) {
		for kind, key := range map[corev1.SecretType]string{corev1.SecretTypeDockercfg: corev1.DockerConfigKey,
			corev1.SecretTypeDockerConfigJson: corev1.DockerConfigJsonKey} {
			logins, err := Parse(workload.Values{Found: true, Type: kind, Data: map[string][]byte{key: data}})
			if err != nil && (strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "aHVudGVy")) {
				t.Errorf("the error quotes a password: %v", err)
			}
			if found := For("a.example.com:5000/team/app", logins); len(found) > len(logins) {
				t.Errorf("%d logins match, of %d", len(found), len(logins))
			}
		}
	})
}
