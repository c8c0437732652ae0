package mirror

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// An Origin is where the values of a Dependency come from.
type Origin int

// The origins.
const (
	// Copy is the cluster's Secret or ConfigMap that is called Original.
	Copy Origin = iota
	// Tokens are the service account tokens that Pod asks for.
	Tokens
	// Services are the variables for the namespace's Services and the API server's.
	Services
	// APIService is the variables for the API server's Service alone.
	APIService
	// NetworkAgent is the kubeconfig that the node was given for a network agent.
	NetworkAgent
)

// A Dependency is a Secret or a ConfigMap that the node keeps at the controller.
type Dependency struct {
	Key      events.Key
	Origin   Origin
	Original string
	Pod      *corev1.Pod
	// Tokens has each token's projection, by its key in the Secret.
	Tokens map[string]corev1.ServiceAccountTokenProjection
}

// Dependencies gives what a pod needs at the controller, which is nothing once it has finished.
func (o Owner) Dependencies(pod *corev1.Pod) []Dependency {
	if isFinished(pod) || isDaemon(pod) {
		return nil
	}
	return o.redirect(pod.DeepCopy())
}

// redirect has the pod refer to dependencies in place of what only the cluster has.
func (o Owner) redirect(pod *corev1.Pod) []Dependency {
	// The API server takes any name here, and a kubelet passes over what it cannot find.
	pod.Spec.ImagePullSecrets = slices.DeleteFunc(pod.Spec.ImagePullSecrets, func(secret corev1.LocalObjectReference) bool {
		return len(validation.IsDNS1123Subdomain(secret.Name)) > 0
	})
	var dependencies []Dependency
	podspec.EachReference(pod, func(kind events.Kind, name *string) {
		key := events.Key{Kind: kind, Namespace: pod.Namespace, Name: o.copyName(*name)}
		if !slices.ContainsFunc(dependencies, func(s Dependency) bool { return s.Key == key }) {
			dependencies = append(dependencies, Dependency{Key: key, Origin: Copy, Original: *name})
		}
		*name = key.Name
	})
	if tokens := o.redirectTokens(pod); len(tokens.Tokens) > 0 {
		dependencies = append(dependencies, tokens)
	}
	return append(dependencies, o.addServices(pod))
}

func (o Owner) redirectTokens(pod *corev1.Pod) Dependency {
	dependency := Dependency{
		Key: events.SecretKey(pod.Namespace, o.Tag()+"-tokens-"+string(pod.UID)), Origin: Tokens,
		Pod: pod, Tokens: map[string]corev1.ServiceAccountTokenProjection{},
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.Projected == nil {
			continue
		}
		for i, source := range volume.Projected.Sources {
			if token := source.ServiceAccountToken; token != nil {
				key := fmt.Sprint(volume.Name, ".", i)
				dependency.Tokens[key] = *token
				volume.Projected.Sources[i] = corev1.VolumeProjection{Secret: &corev1.SecretProjection{
					LocalObjectReference: corev1.LocalObjectReference{Name: dependency.Key.Name}, Items: []corev1.KeyToPath{{Key: key, Path: token.Path}},
				}}
			}
		}
	}
	return dependency
}

// addServices puts the Services' variables first, so that a container's own variables override them and may refer to them.
func (o Owner) addServices(pod *corev1.Pod) Dependency {
	dependency := Dependency{Key: events.ConfigMapKey(pod.Namespace, o.Tag()+"-services"), Origin: Services}
	if links := pod.Spec.EnableServiceLinks; links != nil && !*links {
		dependency = Dependency{Key: events.ConfigMapKey(pod.Namespace, o.Tag()+"-api-service"), Origin: APIService}
	}
	source := corev1.EnvFromSource{
		ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: dependency.Key.Name}},
	}
	for _, c := range containersOf(pod) {
		c.EnvFrom = slices.Insert(c.EnvFrom, 0, source)
	}
	return dependency
}

// ServiceVariables gives the variables that a kubelet sets. Of two Services with one name, the later counts.
func ServiceVariables(services []*corev1.Service) map[string]string {
	byName := map[string]*corev1.Service{}
	for _, service := range services {
		if ip := service.Spec.ClusterIP; ip != "" && ip != corev1.ClusterIPNone && len(service.Spec.Ports) > 0 {
			byName[service.Name] = service
		}
	}
	variables := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		addVariables(variables, variableName(name), byName[name].Spec)
	}
	return variables
}

func addVariables(variables map[string]string, prefix string, service corev1.ServiceSpec) {
	variables[prefix+"_SERVICE_HOST"] = service.ClusterIP
	for i, port := range service.Ports {
		number, protocol := strconv.Itoa(int(port.Port)), string(cmp.Or(port.Protocol, corev1.ProtocolTCP))
		url := strings.ToLower(protocol) + "://" + net.JoinHostPort(service.ClusterIP, number)
		if i == 0 {
			variables[prefix+"_SERVICE_PORT"], variables[prefix+"_PORT"] = number, url
		}
		if port.Name != "" {
			variables[prefix+"_SERVICE_PORT_"+variableName(port.Name)] = number
		}
		link := prefix + "_PORT_" + number + "_" + protocol
		variables[link], variables[link+"_PROTO"] = url, strings.ToLower(protocol)
		variables[link+"_PORT"], variables[link+"_ADDR"] = number, service.ClusterIP
	}
}

func variableName(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }
