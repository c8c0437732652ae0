package annotation

import (
	"net/netip"
	"reflect"
	"slices"
	"testing"
)

func TestParse(t *testing.T) {
	want := Settings{
		InstanceType: "c6*", LaunchType: SpotPreferred, VolumeGiB: 10, RetryOnInterruption: 2,
		SustainedCPU: new(false), PrivateIPOnly: new(true), SecurityGroups: []string{"sg-1", "sg-2"},
		InstanceProfile:       "arn:aws:iam::123456789012:instance-profile/team/web",
		CloudRoutes:           []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("10.2.0.0/16")},
		HealthyTimeoutSeconds: new(int64(-1)),
	}
	for _, p := range []string{prefix, kipPrefix} {
		got, errs := Parse(map[string]string{
			p + "instance-type": "c6*", p + "launch-type": "Spot-Preferred", p + "volume-size": "10G", p + "retry-on-interruption": " 2",
			p + "sustained-cpu": "False", p + "private-ip-only": "true", p + "security-groups": "sg-2, sg-1",
			p + "instance-profile": want.InstanceProfile, p + "cloud-route": "10.2.0.0/16\n10.1.0.0/16",
			p + "healthcheck-healthy-timeout": "-1", "example.com/instance-type": "[",
		})
		if len(errs) > 0 || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", p, got, errs)
		}
	}
}

func TestBadValuesAreRefusedByKey(t *testing.T) {
	for name, values := range map[string][]string{
		"instance-type": {"", "c6[", "a b"}, "launch-type": {"cheap"}, "volume-size": {"0", "big", "1e999999999", "1Ei"},
		"retry-on-interruption": {"-1", "true", "1001"}, "sustained-cpu": {"maybe"}, "private-ip-only": {""},
		"security-groups": {"sg-1,", "web"}, "instance-profile": {"a b"}, "cloud-route": {"", "10.0.0.1"},
		"healthcheck-healthy-timeout": {"30s", "9999999999999"}, "no-such-key": {"1"},
	} {
		for _, value := range values {
			_, errs := Parse(map[string]string{prefix + name: value})
			if len(errs) != 1 || errs[0].Field != "metadata.annotations["+prefix+name+"]" {
				t.Errorf("%s: %q gave %v", name, value, errs)
			}
		}
	}
}

func TestThePrefixesMustAgree(t *testing.T) {
	for kips, want := range map[string]int{"SPOT": 0, "dedicated": 1} {
		if _, errs := Parse(map[string]string{prefix + "launch-type": "spot", kipPrefix + "launch-type": kips}); len(errs) != want {
			t.Errorf("spot and %s gave %v", kips, errs)
		}
	}
}

func TestIneffective(t *testing.T) {
	annotations := map[string]string{prefix + "instance-type": "a", prefix + "retry-on-interruption": "1", kipPrefix + "other": "",
		"other": ""}
	if got := Ineffective(annotations, true, false); !slices.Equal(got, []string{prefix + "retry-on-interruption", kipPrefix + "other"}) {
		t.Errorf("with a choice of types: %q", got)
	}
	if got := Ineffective(annotations, false, false); !slices.Equal(got,
		[]string{prefix + "instance-type", prefix + "retry-on-interruption", kipPrefix + "other"}) {
		t.Errorf("with none: %q", got)
	}
}
