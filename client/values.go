package client

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
)

// ApplySecret creates or replaces a Secret.
func (c *Client) ApplySecret(ctx context.Context, secret *corev1.Secret, options WriteOptions) (commands.Reply, error) {
	manifest := *secret
	manifest.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}
	return command(ctx, c, commands.ApplySecret, manifest, options)
}

// ApplyConfigMap creates or replaces a ConfigMap.
func (c *Client) ApplyConfigMap(ctx context.Context, configMap *corev1.ConfigMap, options WriteOptions) (commands.Reply, error) {
	manifest := *configMap
	manifest.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}
	return command(ctx, c, commands.ApplyConfigMap, manifest, options)
}

// DeleteSecret deletes a Secret. Running containers keep what they have of it.
func (c *Client) DeleteSecret(ctx context.Context, target commands.Delete) (commands.Reply, error) {
	return command(ctx, c, commands.DeleteSecret, target, WriteOptions{})
}

// DeleteConfigMap deletes a ConfigMap.
func (c *Client) DeleteConfigMap(ctx context.Context, target commands.Delete) (commands.Reply, error) {
	return command(ctx, c, commands.DeleteConfigMap, target, WriteOptions{})
}

// Secret gets a Secret without its values. commands.KeysAnnotation lists its keys.
func (c *Client) Secret(ctx context.Context, target commands.Get) (*corev1.Secret, error) {
	return request[corev1.Secret](ctx, c, commands.GetSecret, nil, target)
}

// ConfigMap gets a ConfigMap.
func (c *Client) ConfigMap(ctx context.Context, target commands.Get) (*corev1.ConfigMap, error) {
	return request[corev1.ConfigMap](ctx, c, commands.GetConfigMap, nil, target)
}

// Secrets lists Secrets, without their values, in order of namespace and name.
func (c *Client) Secrets(ctx context.Context, selection Selection) ([]*corev1.Secret, error) {
	return list[corev1.Secret](ctx, c, commands.ListSecrets, selection)
}

// ConfigMaps lists ConfigMaps in order of namespace and name.
func (c *Client) ConfigMaps(ctx context.Context, selection Selection) ([]*corev1.ConfigMap, error) {
	return list[corev1.ConfigMap](ctx, c, commands.ListConfigMaps, selection)
}
