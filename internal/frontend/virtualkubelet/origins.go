package virtualkubelet

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/frontend/virtualkubelet/mirror"
)

// rereadEvery is how soon a change to the network agent's file is seen.
const rereadEvery = 10 * time.Second

// fetch gives a dependency's values as they are now, and when to fetch them again unasked, if ever.
func (s *dependencies) fetch(ctx context.Context, dependency mirror.Dependency) (v values, due time.Time, err error) {
	switch dependency.Origin {
	case mirror.Copy:
		v, err = s.fetchOriginal(ctx, dependency)
	case mirror.Tokens:
		return s.fetchTokens(ctx, dependency)
	case mirror.NetworkAgent:
		kubeconfig, err := readKubeconfig(s.NetworkAgent)
		return values{Secret: &corev1.Secret{Data: map[string][]byte{"kubeconfig": kubeconfig}}}, time.Now().Add(rereadEvery), err
	case mirror.Services, mirror.APIService:
		v.ConfigMap = &corev1.ConfigMap{Data: mirror.ServiceVariables(s.servicesFor(dependency))}
	}
	return v, time.Time{}, err
}

// fetchOriginal copies only the data. The copy is never immutable, since the original may be deleted and created again.
func (s *dependencies) fetchOriginal(ctx context.Context, dependency mirror.Dependency) (values, error) {
	core, namespace := s.api.CoreV1(), dependency.Key.Namespace
	if dependency.Key.Kind == events.KindConfigMap {
		original, err := core.ConfigMaps(namespace).Get(ctx, dependency.Original, metav1.GetOptions{})
		if err != nil {
			return values{}, unlessGone(err)
		}
		return values{ConfigMap: &corev1.ConfigMap{Data: original.Data, BinaryData: original.BinaryData}}, nil
	}
	original, err := core.Secrets(namespace).Get(ctx, dependency.Original, metav1.GetOptions{})
	if err != nil {
		return values{}, unlessGone(err)
	}
	secret := &corev1.Secret{Data: original.Data}
	// A Secret's type matters only for pulling images.
	if original.Type == corev1.SecretTypeDockerConfigJson || original.Type == corev1.SecretTypeDockercfg {
		secret.Type = original.Type
	}
	return values{Secret: secret}, nil
}

// fetchTokens asks for tokens that end with the pod. Like a kubelet, it asks again at four fifths of their life.
func (s *dependencies) fetchTokens(ctx context.Context, dependency mirror.Dependency) (values, time.Time, error) {
	pod, tokens := dependency.Pod, map[string][]byte{}
	began, age := time.Now(), s.TokenMaxAge
	for key, projection := range dependency.Tokens {
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
			ExpirationSeconds: projection.ExpirationSeconds,
			BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
		}}
		if projection.Audience != "" {
			request.Spec.Audiences = []string{projection.Audience}
		}
		issued, err := s.api.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(ctx,
			pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
		if err != nil {
			return values{}, time.Time{}, err
		}
		tokens[key] = []byte(issued.Status.Token)
		if life := issued.Spec.ExpirationSeconds; life != nil {
			age = min(age, time.Duration(*life)*time.Second/5*4)
		}
	}
	return values{Secret: &corev1.Secret{Data: tokens}}, began.Add(age), nil
}

func isAPIService(service *corev1.Service) bool {
	return service.Namespace == metav1.NamespaceDefault && service.Name == "kubernetes"
}

func (s *dependencies) servicesFor(dependency mirror.Dependency) []*corev1.Service {
	// Listing a cache cannot fail.
	services, _ := s.services.Services(metav1.NamespaceDefault).List(labels.Everything())
	services = slices.DeleteFunc(services, func(service *corev1.Service) bool { return !isAPIService(service) })
	if dependency.Origin == mirror.APIService {
		return services
	}
	own, _ := s.services.Services(dependency.Key.Namespace).List(labels.Everything())
	return append(services, own...)
}

// readKubeconfig gives only the file's current context, with the files that it refers to inlined.
func readKubeconfig(path string) (text []byte, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("the network agent's kubeconfig %s: %w", path, err)
		}
	}()
	config, err := clientcmd.LoadFromFile(path)
	if err != nil {
		return nil, err
	}
	if err := clientcmdapi.MinifyConfig(config); err != nil {
		return nil, err
	}
	if err := clientcmdapi.FlattenConfig(config); err != nil {
		return nil, err
	}
	for _, user := range config.AuthInfos {
		if user.TokenFile == "" {
			continue
		}
		token, err := os.ReadFile(clientcmdapi.ResolvePath(user.TokenFile, filepath.Dir(path)))
		if err != nil {
			return nil, err
		}
		user.Token, user.TokenFile = strings.TrimSpace(string(token)), ""
	}
	return clientcmd.Write(*config)
}
