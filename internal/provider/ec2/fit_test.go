package ec2_test

import (
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/kube/annotation"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/provider/ec2/ec2test"
)

var everything = annotation.Settings{
	SecurityGroups: []string{ec2test.WebGroup}, InstanceProfile: ec2test.ReaderProfile,
	CloudRoutes: []netip.Prefix{netip.MustParsePrefix("10.200.1.0/24"), netip.MustParsePrefix("10.200.2.0/24")},
}

func TestFittingsSurviveLostRepliesAndRepeats(t *testing.T) {
	inAccount(t, func(a *account) {
		machine := a.launch(a.open(), small, 1)[0]
		for _, action := range []string{
			"ModifyInstanceCreditSpecification", "ModifyInstanceAttribute", "AssociateIamInstanceProfile", "CreateRoute", "DeleteRoute",
		} {
			a.LoseReplies("ec2:"+action, 1)
		}
		for _, setupStep := range provider.SetupSteps {
			wantError(a, a.open().Fit(a.Context(), machine.ID, setupStep, everything), fault.Unreachable, "")
			for range 2 {
				testbed.Must(a, a.open().Fit(a.Context(), machine.ID, setupStep, everything))
			}
		}
		i := a.Instance(machine.ID)
		equal(a, "the instance", fmt.Sprintln(i.Credits, i.Groups, i.Profile, i.Metadata.HopLimit, i.SourceDestCheck),
			fmt.Sprintln("standard", []string{ec2test.DefaultGroup, ec2test.WebGroup}, "reader", 2, false))
		equal(a, "the routes, in the subnet's table and the main one", len(a.Routes()), 4)

		p := a.open()
		testbed.Must(a, p.Terminate(a.Context(), machine.ID))
		if p.RemoveRoutes(a.Context(), machine, everything.CloudRoutes) == nil {
			a.Error("a lost reply passed for a removal")
		}
		testbed.Must(a, p.RemoveRoutes(a.Context(), machine, everything.CloudRoutes))
		equal(a, "the routes in the end", len(a.Routes()), 0)
	})
}

func TestSomebodyElsesRouteIsNeitherTakenNorRemoved(t *testing.T) {
	inAccount(t, func(a *account) {
		p := a.open()
		a.PlantRoute(ec2test.RouteTableA, "10.200.2.0/24")
		machine := a.launch(p, small, 1)[0]
		wantError(a, p.Fit(a.Context(), machine.ID, provider.Routes, everything), fault.Transient, "RouteAlreadyExists")
		equal(a, "the routes of the partly done step", len(a.Routes()), 2)
		testbed.Must(a, p.Terminate(a.Context(), machine.ID))
		testbed.Must(a, p.RemoveRoutes(a.Context(), machine, everything.CloudRoutes))
		if routes := a.Routes(); len(routes) != 1 || routes[0].InterfaceID != ec2test.ForeignInterface {
			a.Errorf("left: %+v", routes)
		}
	})
}

func TestAListedMachineLosesItsRoutesThoughNobodyKnowsThem(t *testing.T) {
	inAccount(t, func(a *account) {
		p := a.open()
		a.PlantRoute(ec2test.RouteTableA, "10.201.0.0/24")
		testbed.Must(a, p.Fit(a.Context(), a.launch(p, small, 1)[0].ID, provider.Routes, everything))
		listed, err := a.open().List(a.Context())
		testbed.Must(a, err)
		testbed.Must(a, p.Terminate(a.Context(), listed[0].ID))
		testbed.Must(a, p.RemoveRoutes(a.Context(), listed[0], nil))
		if routes := a.Routes(); len(routes) != 1 || routes[0].InterfaceID != ec2test.ForeignInterface {
			a.Errorf("left: %+v", routes)
		}
	})
}

func TestWhatIsNotThePodsFaultIsNotCountedAgainstIt(t *testing.T) {
	for name, cause := range map[string]func(*account){
		"hidden":                                 func(a *account) { a.HideNew(ec2test.UntilRevealed) },
		"hidden from a policy that goes by tags": func(a *account) { a.HideNew(ec2test.UntilRevealed); a.AuthorizeByTags() },
		"pending":                                func(a *account) { a.SetPendingTime(time.Hour) },
		"throttled": func(a *account) {
			a.Cloud.Fail("ec2:ModifyInstanceCreditSpecification", 100, "RequestLimitExceeded")
			a.Cloud.Fail("ec2:ModifyInstanceMetadataOptions", 100, "RequestLimitExceeded")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inAccount(t, func(a *account) {
				cause(a)
				p := a.open()
				id := a.launch(p, small, 1)[0].ID
				for _, setupStep := range []provider.SetupStep{provider.Credits, provider.Profile} {
					wantError(a, p.Fit(a.briefly(), id, setupStep, everything), fault.Unreachable, "")
				}
			})
		})
	}
}

func TestARepeatedFittingChangesNothingAgain(t *testing.T) {
	inAccount(t, func(a *account) {
		id := a.launch(a.open(), small, 1)[0].ID
		for range 2 {
			for _, setupStep := range provider.SetupSteps {
				testbed.Must(a, a.open().Fit(a.Context(), id, setupStep, everything))
			}
		}
		equal(a, "the changes", len(a.Calls("ec2:ModifyInstanceAttribute", "ec2:ModifyInstanceMetadataOptions",
			"ec2:AssociateIamInstanceProfile")), 4)
	})
}

func TestAnUncountedErrorIsShownAndWarnedOf(t *testing.T) {
	inAccount(t, func(a *account) {
		var log strings.Builder
		a.options.Log = slog.New(slog.NewTextHandler(&log, nil))
		p := a.open()
		id := a.launch(p, small, 1)[0].ID
		a.Cloud.Fail("ec2:ModifyInstanceCreditSpecification", 5, "Unavailable")
		for try := 1; try <= 5; try++ {
			due := p.Trouble(id).NextTry
			wantError(a, p.Fit(a.briefly(), id, provider.Credits, everything), fault.Unreachable, "Unavailable")
			trouble := p.Trouble(id)
			if trouble.Tries != try || !strings.Contains(trouble.Error, "Unavailable") ||
				!trouble.NextTry.After(time.Now()) || try > 1 && !time.Now().Equal(due) {
				a.Errorf("try %d was due at %s, and at %s left %+v", try, due, time.Now(), trouble)
			}
		}
		equal(a, "the warnings", strings.Count(log.String(), "Unavailable"), 1)
		testbed.Must(a, p.Fit(a.briefly(), id, provider.Credits, everything))
		equal(a, "the trouble in the end", p.Trouble(id), provider.Trouble{})
	})
}

func TestATagIsNotGivenUpForWhatWillPass(t *testing.T) {
	inAccount(t, func(a *account) {
		a.AuthorizeByTags()
		a.HideNew(ec2test.UntilRevealed)
		p := a.open()
		id := a.launch(p, small, 1)[0].ID
		wantError(a, p.Tag(a.Context(), id, &corev1.Pod{}), fault.Unreachable, "does not show")
		a.Reveal()
		a.Cloud.Fail("ec2:CreateTags", 1, "RequestExpired")
		wantError(a, p.Tag(a.Context(), id, &corev1.Pod{}), fault.Transient, "RequestExpired")
	})
}

func TestMoreGroupsThanEC2EverTakesAreRefused(t *testing.T) {
	a := newAccount(t)
	var groups []string
	for i := range 17 {
		groups = append(groups, fmt.Sprint("sg-", i))
	}
	a.options.Allow.SecurityGroups = groups
	for configured, most := range map[int]int{0: 15, 2: 16} {
		a.options.SecurityGroups = groups[:configured]
		p := a.open()
		testbed.Must(t, p.Permit(annotation.Settings{SecurityGroups: groups[:most]}))
		if err := p.Permit(annotation.Settings{SecurityGroups: groups[:most+1]}); err == nil || !strings.Contains(err.Error(), "17 groups") {
			t.Errorf("with %d configured: %v", configured, err)
		}
	}
}

func TestANewProfileIsWaitedForAndAMissingOneIsNot(t *testing.T) {
	inAccount(t, func(a *account) {
		p := a.open()
		machines := a.launch(p, small, 2)
		a.Cloud.Fail("ec2:AssociateIamInstanceProfile", 6, "InvalidParameterValue")
		testbed.Must(a, p.Fit(a.briefly(), machines[0].ID, provider.Profile, everything))
		wantError(a, p.Fit(a.briefly(), machines[1].ID, provider.Profile, annotation.Settings{InstanceProfile: "missing"}),
			fault.Transient, "InvalidParameterValue")
	})
}

func TestOnlyWhatIsOnTheAllowListsIsPermitted(t *testing.T) {
	a := newAccount(t)
	a.options.InstanceProfile = "arn:aws:iam::" + ec2test.Account + ":instance-profile/team/usual"
	p := a.open()
	id := a.launch(p, small, 1)[0].ID
	for wish, allowed := range map[string]bool{
		"instance-profile=reader": true, "instance-profile=usual": true, "instance-profile=writer": false,
		"instance-profile=arn:aws:iam::" + ec2test.Account + ":instance-profile/reader": true,
		"instance-profile=arn:aws:iam::999999999999:instance-profile/reader":            false,
		"security-groups=" + ec2test.WebGroup:                                           true,
		"security-groups=" + ec2test.WebGroup + "," + ec2test.DatabaseGroup:             false,
		"cloud-route=10.200.0.0/16 10.200.9.9/32":                                       true,
		"cloud-route=10.200.0.0/15":                                                     false, "cloud-route=10.200.0.0/24 0.0.0.0/0": false,
	} {
		key, value, _ := strings.Cut(wish, "=")
		options, errs := annotation.Parse(map[string]string{"cellactor/" + key: value})
		testbed.Must(t, errs.ToAggregate())
		equal(t, wish+" is forbidden", commands.CodeOf(p.Permit(options)) == commands.Forbidden, !allowed)
		if !allowed {
			wantError(t, p.Fit(t.Context(), id, provider.Credits, options), fault.Permanent, "ec2.allow.")
		}
	}
}

func TestLabelsBecomeTagsWithinLimitsAndOverwriteNothing(t *testing.T) {
	a := newAccount(t)
	p := a.open()
	machine := a.launch(p, small, 1)[0]
	labels := map[string]string{"app": "web", "example.com/team": "ci", "notkubernetes.io/x": "y"}
	leftOut := []string{
		"Name", "name", "cellactor/cluster", "cellactor/launch", "kubernetes.io/cluster", "app.kubernetes.io/name", "k8s.io/a",
		"eks.amazonaws.com/b", "karpenter.k8s.aws/c", strings.Repeat("a", 100) + ".com/" + strings.Repeat("b", 50),
	}
	kept := maps.Clone(labels)
	for _, key := range leftOut {
		labels[key] = "label"
	}
	for i := range 60 {
		labels[fmt.Sprint("z", i)] = "filler"
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: strings.Repeat("n", 253), UID: "uid", Labels: labels}}
	testbed.Must(t, p.Tag(t.Context(), machine.ID, pod))

	tags := a.Instance(machine.ID).Tags
	kept["cellactor/namespace"], kept["cellactor/pod"], kept["cellactor/cluster"] = "team", pod.Name, "cluster"
	for key, value := range kept {
		equal(t, key, tags[key], value)
	}
	for _, key := range leftOut {
		equal(t, key+" has the label's value", tags[key] == "label", false)
	}
	a.Deny("ec2:CreateTags")
	testbed.Must(t, p.Tag(t.Context(), machine.ID, pod))
}
