package podspec

import corev1 "k8s.io/api/core/v1"

// Images gives the image of each container, ephemeral ones included.
func Images(pod *corev1.Pod) (images []string) {
	for _, container := range AllContainers(pod) {
		images = append(images, container.Image)
	}
	return images
}
