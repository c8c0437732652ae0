package manifest

import (
	"maps"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	alpha        = refused("it is alpha in Kubernetes, and off by default there")
	serverOwned  = noEffect("the controller sets it")
	noScheduler  = refused("each pod is placed by itself, on the first host that fits or on a cell of its own")
	noPreemption = noEffect("pods are served in order, and none is preempted")
	noAPIServer  = refused("there is no Kubernetes API server, so there are no service accounts or tokens")
	noStorage    = refused("a cell's disk ends with the pod, and no persistent or network storage can be attached")
	noDevices    = refused("there are no device drivers to claim from")
	linuxOnly    = refused("cells run Linux")
	noSELinux    = refused("cells apply no SELinux labels")
	noAppArmor   = refused("cells load no AppArmor profiles")
)

// fieldRules classes every field of a v1 Pod. Tests hold it to the v1 types,
// and docs/pods.md to it.
var fieldRules = merged(podRules, containerRules, volumeRules)

type ruleTable = map[reflect.Type]map[string]rule

func merged(tables ...ruleTable) ruleTable {
	all := ruleTable{}
	for _, table := range tables {
		maps.Copy(all, table)
	}
	return all
}

var podRules = ruleTable{
	reflect.TypeFor[corev1.Pod](): {
		"apiVersion": supported,
		"kind":       supported,
		"metadata":   supported,
		"spec":       supported,
		"status":     serverOwned,
	},
	reflect.TypeFor[metav1.ObjectMeta](): {
		"name":                       supported,
		"generateName":               supported,
		"namespace":                  supported,
		"uid":                        supported,
		"labels":                     supported,
		"annotations":                supported,
		"ownerReferences":            noEffect("nothing deletes a pod when its owner goes"),
		"finalizers":                 refused("nothing would hold back the pod's deletion"),
		"selfLink":                   serverOwned,
		"resourceVersion":            serverOwned,
		"generation":                 serverOwned,
		"creationTimestamp":          serverOwned,
		"deletionTimestamp":          serverOwned,
		"deletionGracePeriodSeconds": serverOwned,
		"managedFields":              serverOwned,
	},
	reflect.TypeFor[corev1.PodSpec](): {
		"containers":                    supported,
		"volumes":                       supported,
		"restartPolicy":                 supported,
		"terminationGracePeriodSeconds": supported,
		"hostname":                      supported,
		"securityContext":               supported,
		"initContainers":                supported,
		"activeDeadlineSeconds":         supported,
		"dnsPolicy":                     supported,
		"dnsConfig":                     supported,
		"hostAliases":                   supported,
		"subdomain":                     supported,
		"setHostnameAsFQDN":             supported,
		"hostnameOverride":              supported,
		"hostNetwork":                   supported,
		"hostPID":                       supported,
		"hostIPC":                       supported,
		"hostUsers":                     refused("a pod gets no user namespace of its own").unless(`true`),
		"shareProcessNamespace":         supported,
		"imagePullSecrets":              supported,
		"resources":                     refused("containers share no budget here; set resources on each of them").unless(`{}`),
		"nodeName":                      supported,
		"nodeSelector":                  supported,
		"affinity":                      supported,
		"topologySpreadConstraints":     noScheduler,
		"schedulerName":                 noScheduler.unless(`"default-scheduler"`),
		"schedulingGates":               refused("a pod cannot be held back; create it when it may run"),
		"schedulingGroup":               refused("pods are placed one by one"),
		"serviceAccountName":            noAPIServer.unless(`"default"`),
		"serviceAccount":                noAPIServer.unless(`"default"`),
		"automountServiceAccountToken":  noAPIServer.unless(`false`),
		"ephemeralContainers":           refused("containers cannot be added to a pod"),
		"readinessGates":                refused("nothing can set a pod's conditions from outside"),
		"evictionResponders":            refused("there are no eviction requests to respond to"),
		"runtimeClassName":              refused("a cell has one runtime"),
		"overhead":                      refused("it belongs to a runtime class, and a cell has one runtime"),
		"resourceClaims":                noDevices,
		"os":                            linuxOnly.unless(`{"name":"linux"}`),
		"priority":                      noPreemption.unless(`0`),
		"priorityClassName":             noPreemption,
		"preemptionPolicy":              noPreemption.unless(`"PreemptLowerPriority"`, `"Never"`),
		"enableServiceLinks":            noEffect("there are no Services").unless(`true`, `false`),
		"tolerations":                   supported,
	},
	reflect.TypeFor[corev1.Toleration](): {"key": supported, "operator": supported, "value": supported, "effect": supported, "tolerationSeconds": supported},
	reflect.TypeFor[corev1.Affinity](): {
		"nodeAffinity":    supported,
		"podAffinity":     noScheduler.unless(`{}`),
		"podAntiAffinity": noScheduler.unless(`{}`),
	},
	reflect.TypeFor[corev1.NodeAffinity](): {
		"requiredDuringSchedulingIgnoredDuringExecution":  supported,
		"preferredDuringSchedulingIgnoredDuringExecution": noEffect("a pod gets the smallest host that fits, or else the cheapest cell"),
	},
	reflect.TypeFor[corev1.NodeSelector]():            {"nodeSelectorTerms": supported},
	reflect.TypeFor[corev1.NodeSelectorTerm]():        {"matchExpressions": supported, "matchFields": supported},
	reflect.TypeFor[corev1.NodeSelectorRequirement](): {"key": supported, "operator": supported, "values": supported},
	reflect.TypeFor[corev1.PodSecurityContext](): {
		"runAsUser":                supported,
		"runAsGroup":               supported,
		"runAsNonRoot":             supported,
		"supplementalGroups":       supported,
		"supplementalGroupsPolicy": supported,
		"fsGroup":                  supported,
		"fsGroupChangePolicy":      supported,
		"sysctls":                  supported,
		"seccompProfile":           supported,
		"appArmorProfile":          noAppArmor.unless(`{"type":"Unconfined"}`),
		"seLinuxOptions":           noSELinux.unless(`{}`),
		"seLinuxChangePolicy":      noSELinux,
		"windowsOptions":           linuxOnly.unless(`{}`),
	},
	reflect.TypeFor[corev1.SeccompProfile](): {
		"type":             supported,
		"localhostProfile": refused("a cell holds no profiles of its own; use the type RuntimeDefault"),
	},
	reflect.TypeFor[corev1.PodDNSConfig]():         {"nameservers": supported, "searches": supported, "options": supported},
	reflect.TypeFor[corev1.PodDNSConfigOption]():   {"name": supported, "value": supported},
	reflect.TypeFor[corev1.HostAlias]():            {"ip": supported, "hostnames": supported},
	reflect.TypeFor[corev1.Sysctl]():               {"name": supported, "value": supported},
	reflect.TypeFor[corev1.LocalObjectReference](): {"name": supported},
}
