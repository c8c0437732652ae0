package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// checkNamed looks for the uploads and Secrets that run's flags name, since the pod would wait for a mistyped one for ever.
func checkNamed(ctx context.Context, c *client.Client, pod *corev1.Pod, uploads []string) error {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	namespace := cmp.Or(pod.Namespace, commands.DefaultNamespace)
	for _, name := range uploads {
		if _, err := objectsOf(c, events.KindUpload).Get(ctx, commands.Get{Namespace: namespace, Name: name}); err != nil {
			return fmt.Errorf("--from-upload: %w", err)
		}
	}
	container := pod.Spec.Containers[0]
	for _, source := range container.EnvFrom {
		if _, err := c.Secret(ctx, commands.Get{Namespace: namespace, Name: source.SecretRef.Name}); err != nil {
			return fmt.Errorf("--env-from-secret: %w", err)
		}
	}
	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			continue
		}
		wanted := variable.ValueFrom.SecretKeyRef
		secret, err := c.Secret(ctx, commands.Get{Namespace: namespace, Name: wanted.Name})
		if err != nil {
			return fmt.Errorf("--env-from-secret: %w", err)
		}
		if !slices.Contains(strings.Split(secret.Annotations[commands.KeysAnnotation], ","), wanted.Key) {
			return fmt.Errorf("--env-from-secret: secret %q has no key %q", wanted.Name, wanted.Key)
		}
	}
	return nil
}
