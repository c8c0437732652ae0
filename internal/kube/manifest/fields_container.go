package manifest

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"
)

var (
	noRestartRules = refused("containers restart by the pod's restartPolicy, whatever their exit code",
		"let the container's command retry on those codes")
	noUnmasking = refused("Unmasked needs hostUsers: false, and a pod gets no user namespace of its own",
		"remove it; a privileged container has an unmasked /proc")
)

var containerRules = ruleTable{
	reflect.TypeFor[corev1.Container](): {
		"name":                     supported,
		"image":                    supported,
		"imagePullPolicy":          supported,
		"command":                  supported,
		"args":                     supported,
		"workingDir":               supported,
		"env":                      supported,
		"resources":                supported,
		"ports":                    supported,
		"volumeMounts":             supported,
		"securityContext":          supported,
		"envFrom":                  supported,
		"livenessProbe":            supported,
		"readinessProbe":           supported,
		"startupProbe":             supported,
		"lifecycle":                supported,
		"restartPolicy":            supported,
		"restartPolicyRules":       noRestartRules,
		"terminationMessagePath":   supported,
		"terminationMessagePolicy": supported,
		"stdin":                    supported,
		"stdinOnce":                supported,
		"tty":                      supported,
		"volumeDevices":            noStorage,
		"resizePolicy":             noEffect("a pod's resources cannot change"),
	},
	reflect.TypeFor[corev1.EnvVar](): {
		"name":      supported,
		"value":     supported,
		"valueFrom": supported,
	},
	reflect.TypeFor[corev1.ResourceRequirements](): {
		"limits":   supported,
		"requests": supported,
		"claims":   noDevices,
	},
	reflect.TypeFor[corev1.ContainerPort](): {
		"name":          supported,
		"containerPort": supported,
		"protocol":      supported,
		"hostPort":      supported,
		"hostIP":        supported,
	},
	reflect.TypeFor[corev1.SecurityContext](): {
		"runAsUser":                supported,
		"runAsGroup":               supported,
		"runAsNonRoot":             supported,
		"capabilities":             supported,
		"privileged":               supported,
		"allowPrivilegeEscalation": supported,
		"readOnlyRootFilesystem":   supported,
		"procMount":                noUnmasking.unless(`"Default"`),
		"seccompProfile":           supported,
		"appArmorProfile":          noAppArmor.unless(`{"type":"Unconfined"}`),
		"seLinuxOptions":           noSELinux.unless(`{}`),
		"windowsOptions":           noWindows.unless(`{}`),
	},
	reflect.TypeFor[corev1.EnvVarSource](): {
		"fieldRef":         supported,
		"resourceFieldRef": supported,
		"configMapKeyRef":  supported,
		"secretKeyRef":     supported,
		"fileKeyRef":       refused("variables are not read from files", "let the container's command read the file"),
	},
	reflect.TypeFor[corev1.Probe](): {
		"exec":                          supported,
		"httpGet":                       supported,
		"tcpSocket":                     supported,
		"grpc":                          supported,
		"initialDelaySeconds":           supported,
		"timeoutSeconds":                supported,
		"periodSeconds":                 supported,
		"successThreshold":              supported,
		"failureThreshold":              supported,
		"terminationGracePeriodSeconds": supported,
	},
	reflect.TypeFor[corev1.HTTPGetAction](): {
		"path":        supported,
		"port":        supported,
		"host":        supported,
		"scheme":      supported,
		"httpHeaders": supported,
		"protocol":    alpha("remove it to use HTTP/1.1, or use exec").unless(`"HTTP1"`),
	},
	reflect.TypeFor[corev1.GRPCAction](): {
		"port":    supported,
		"service": supported,
		"mode":    alpha("probe a port without TLS, or use exec").unless(`"Plaintext"`),
	},
	reflect.TypeFor[corev1.LifecycleHandler](): {
		"exec":      supported,
		"httpGet":   supported,
		"sleep":     supported,
		"tcpSocket": noEffect("such a hook fails, as on a kubelet, and the container is then stopped as usual"),
	},
	reflect.TypeFor[corev1.Lifecycle]():             {"postStart": supported, "preStop": supported, "stopSignal": supported},
	reflect.TypeFor[corev1.ExecAction]():            {"command": supported},
	reflect.TypeFor[corev1.HTTPHeader]():            {"name": supported, "value": supported},
	reflect.TypeFor[corev1.TCPSocketAction]():       {"port": supported, "host": supported},
	reflect.TypeFor[corev1.SleepAction]():           {"seconds": supported},
	reflect.TypeFor[corev1.EnvFromSource]():         {"prefix": supported, "configMapRef": supported, "secretRef": supported},
	reflect.TypeFor[corev1.ConfigMapEnvSource]():    {"name": supported, "optional": supported},
	reflect.TypeFor[corev1.SecretEnvSource]():       {"name": supported, "optional": supported},
	reflect.TypeFor[corev1.ConfigMapKeySelector]():  {"name": supported, "key": supported, "optional": supported},
	reflect.TypeFor[corev1.SecretKeySelector]():     {"name": supported, "key": supported, "optional": supported},
	reflect.TypeFor[corev1.ObjectFieldSelector]():   {"apiVersion": supported, "fieldPath": supported},
	reflect.TypeFor[corev1.ResourceFieldSelector](): {"containerName": supported, "resource": supported, "divisor": supported},
	reflect.TypeFor[corev1.Capabilities]():          {"add": supported, "drop": supported},
}
