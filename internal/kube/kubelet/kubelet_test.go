package kubelet

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestRestartDelays(t *testing.T) {
	var delays []string
	crashes := 0
	for _, minutes := range []time.Duration{0, 0, 0, 0, 9, 0, 0, 0, 10, 0} {
		var delay time.Duration
		delay, crashes = RestartDelay(FirstBackOff, crashes, minutes*time.Minute)
		delays = append(delays, delay.String())
	}
	if got, want := strings.Join(delays, " "), "0s 10s 20s 40s 1m20s 2m40s 5m0s 5m0s 0s 10s"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := BackOff(FirstBackOff, 1<<30); got != 5*time.Minute {
		t.Errorf("after very many failures: %s", got)
	}
}

func processOf(spec corev1.Container, image v1.Config, hostname string) (Process, error) {
	own, err := Facts{}.Variables(spec)
	if err != nil {
		return Process{}, err
	}
	return NewProcess(spec, own, image, hostname)
}

func TestCommand(t *testing.T) {
	image := v1.Config{Entrypoint: []string{"entry"}, Cmd: []string{"$(A)"}}
	env := []corev1.EnvVar{{Name: "A", Value: "a"}}
	for want, c := range map[string]struct {
		spec  corev1.Container
		image v1.Config
	}{
		"entry $(A)": {corev1.Container{Env: env}, image},
		"entry a":    {corev1.Container{Env: env, Args: []string{"$(A)"}}, image},
		"own":        {corev1.Container{Command: []string{"own"}}, image},
		"a arg":      {corev1.Container{Env: env, Command: []string{"$(A)"}, Args: []string{"arg"}}, image},
		"cmd":        {corev1.Container{}, v1.Config{Entrypoint: []string{""}, Cmd: []string{"cmd"}}},
	} {
		if got, err := processOf(c.spec, c.image, ""); err != nil || strings.Join(got.Args, " ") != want {
			t.Errorf("got %q, %v; want %q", got.Args, err, want)
		}
	}
	if _, err := processOf(corev1.Container{}, v1.Config{}, ""); !errors.Is(err, ErrNoCommand) {
		t.Errorf("without a command: %v", err)
	}
}

func TestEnvironment(t *testing.T) {
	spec := corev1.Container{WorkingDir: "/own", Env: []corev1.EnvVar{
		{Name: "A", Value: "$(B)$(IMAGE)"}, {Name: "B", Value: "1"}, {Name: "B", Value: "$(B)2"}, {Name: "PATH", Value: "/pod"},
	}}
	got, err := processOf(spec, v1.Config{Cmd: []string{"x"}, WorkingDir: "/image", Env: []string{"IMAGE=a=b", "PATH=/image", "broken"}},
		"host")
	want := []string{"PATH=/pod", "IMAGE=a=b", "HOSTNAME=host", "A=$(B)$(IMAGE)", "B=12"}
	if err != nil || !slices.Equal(got.Env, want) || got.Dir != "/own" {
		t.Errorf("got %+v, %v; want %q", got, err, want)
	}
}

func TestExpansion(t *testing.T) {
	for text, want := range map[string]string{
		"$(A)-$(A)": "a-a", "$$(A)": "$(A)", "$$$(A)": "$a", "$$$$": "$$", "$(NONE)": "$(NONE)", "$(EMPTY).": ".",
		"$(REF)": "$(A)", "$A ${A} $": "$A ${A} $", "$(A": "$(A", "$(A $$": "$(A $", "$()": "$()", "$(x$(A))": "$(x$(A))", "é$é": "é$é",
	} {
		e := expander{values: map[string]string{"A": "a", "EMPTY": "", "REF": "$(A)"}}
		if got := e.expand(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestRunawayExpansionIsRefused(t *testing.T) {
	spec := corev1.Container{Command: []string{"x"}, Env: []corev1.EnvVar{{Name: "A", Value: "x"}}}
	for range 100 {
		spec.Env = append(spec.Env, corev1.EnvVar{Name: "A", Value: "$(A)$(A)"})
	}
	if _, err := processOf(spec, v1.Config{}, ""); err == nil || !strings.Contains(err.Error(), "8 MiB") {
		t.Errorf("got %v", err)
	}
}

func amounts(cpu, memory string) corev1.ResourceList {
	return corev1.ResourceList{"cpu": resource.MustParse(cpu), "memory": resource.MustParse(memory)}
}

func TestResources(t *testing.T) {
	for want, asked := range map[Resources]corev1.ResourceRequirements{
		{0, 0, 2}:               {},
		{1 << 20, 150_000, 256}: {Limits: amounts("1500m", "1Mi"), Requests: amounts("250m", "1Ki")},
		{0, 200_000, 2048}:      {Limits: amounts("2", "0")},
		{0, 1000, 2}:            {Limits: amounts("1m", "0")},
		{0, 0, 262_144}:         {Requests: amounts("1000", "1Gi")},
	} {
		if got := ResourcesOf(corev1.Container{Resources: asked}); got != want {
			t.Errorf("%v gives %+v, want %+v", asked, got, want)
		}
	}
}

func TestMemoryVolumeBytes(t *testing.T) {
	limited := corev1.Container{Resources: corev1.ResourceRequirements{Limits: amounts("0", "100")}}
	for _, c := range []struct {
		other corev1.Container
		own   string
		want  int64
	}{{limited, "0", 200}, {limited, "50", 50}, {limited, "500", 200}, {corev1.Container{}, "500", 500}, {corev1.Container{}, "0", 0}} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{limited, c.other}}}
		if got := MemoryVolumeBytes(pod, &corev1.EmptyDirVolumeSource{SizeLimit: new(resource.MustParse(c.own))}); got != c.want {
			t.Errorf("with a sizeLimit of %s: %d, want %d", c.own, got, c.want)
		}
	}
}

func TestALongNameIsCutToAHostname(t *testing.T) {
	stem := strings.Repeat("a", 61)
	if got, _ := Hostname(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: stem + "--tail"}}, ""); got != stem {
		t.Errorf("got %q", got)
	}
}
