package manifest

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"
)

var (
	noCertificates = refused("there is no Kubernetes API server to issue or hold certificates", "mount a Secret")
	noFileOwner    = alpha("remove it, and give access with fsGroup and the file's mode")
)

var volumeRules = ruleTable{
	reflect.TypeFor[corev1.VolumeMount](): {
		"name":              supported,
		"mountPath":         supported,
		"readOnly":          supported,
		"subPath":           supported,
		"subPathExpr":       supported,
		"mountPropagation":  supported,
		"recursiveReadOnly": supported,
		"bindMountOptions":  alpha("remove it if the mount is safe without them; readOnly is supported"),
	},
	reflect.TypeFor[corev1.Volume](): {
		"name":                  supported,
		"emptyDir":              supported,
		"configMap":             supported,
		"secret":                supported,
		"downwardAPI":           supported,
		"projected":             supported,
		"hostPath":              supported,
		"image":                 refused("an image cannot be mounted", "let an init container copy its files to an emptyDir"),
		"gitRepo":               refused("Kubernetes has retired it", "let an init container clone into an emptyDir"),
		"persistentVolumeClaim": noStorage,
		"ephemeral":             noStorage,
		"csi":                   supported,
		"nfs":                   noStorage,
		"iscsi":                 noStorage,
		"fc":                    noStorage,
		"awsElasticBlockStore":  noStorage,
		"azureDisk":             noStorage,
		"azureFile":             noStorage,
		"cephfs":                noStorage,
		"cinder":                noStorage,
		"flexVolume":            noStorage,
		"flocker":               noStorage,
		"gcePersistentDisk":     noStorage,
		"glusterfs":             noStorage,
		"photonPersistentDisk":  noStorage,
		"portworxVolume":        noStorage,
		"quobyte":               noStorage,
		"rbd":                   noStorage,
		"scaleIO":               noStorage,
		"storageos":             noStorage,
		"vsphereVolume":         noStorage,
	},
	reflect.TypeFor[corev1.CSIVolumeSource](): {
		"driver":               supported,
		"volumeAttributes":     supported,
		"readOnly":             supported,
		"fsType":               noEffect("the volume is a directory on the node's own disk"),
		"nodePublishSecretRef": noEffect("the driver cellactor needs no Secret"),
	},
	reflect.TypeFor[corev1.EmptyDirVolumeSource](): {
		"medium":    supported,
		"sizeLimit": supported,
		"mode":      alpha("remove it, and let an init container run chmod"),
	},
	reflect.TypeFor[corev1.ConfigMapVolumeSource](): {
		"name":        supported,
		"items":       supported,
		"defaultMode": supported,
		"optional":    supported,
		"defaultUser": noFileOwner,
	},
	reflect.TypeFor[corev1.SecretVolumeSource](): {
		"secretName":  supported,
		"items":       supported,
		"defaultMode": supported,
		"optional":    supported,
		"defaultUser": noFileOwner,
	},
	reflect.TypeFor[corev1.DownwardAPIVolumeSource](): {
		"items":       supported,
		"defaultMode": supported,
		"defaultUser": noFileOwner,
	},
	reflect.TypeFor[corev1.ProjectedVolumeSource](): {
		"sources":     supported,
		"defaultMode": supported,
		"defaultUser": noFileOwner,
	},
	reflect.TypeFor[corev1.DownwardAPIVolumeFile](): {
		"path":             supported,
		"fieldRef":         supported,
		"resourceFieldRef": supported,
		"mode":             supported,
		"user":             noFileOwner,
	},
	reflect.TypeFor[corev1.KeyToPath](): {
		"key":  supported,
		"path": supported,
		"mode": supported,
		"user": noFileOwner,
	},
	reflect.TypeFor[corev1.VolumeProjection](): {
		"secret":              supported,
		"configMap":           supported,
		"downwardAPI":         supported,
		"serviceAccountToken": noAPIServer,
		"clusterTrustBundle":  noCertificates,
		"podCertificate":      noCertificates,
	},
	reflect.TypeFor[corev1.SecretProjection]():      {"name": supported, "items": supported, "optional": supported},
	reflect.TypeFor[corev1.ConfigMapProjection]():   {"name": supported, "items": supported, "optional": supported},
	reflect.TypeFor[corev1.DownwardAPIProjection](): {"items": supported},
	reflect.TypeFor[corev1.HostPathVolumeSource]():  {"path": supported, "type": supported},
}
