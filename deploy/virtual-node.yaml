# The virtual node, as a pod of its own cluster. It needs the Secret "controller"
# that docs/kubernetes.md describes, and the image from make dist.
apiVersion: apps/v1
kind: Deployment
metadata: {name: cellactor-kubelet, namespace: cellactor}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: cellactor-kubelet}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cellactor-kubelet}
    spec:
      serviceAccountName: cellactor-kubelet
      priorityClassName: system-cluster-critical
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions: [{key: type, operator: NotIn, values: [virtual-kubelet]}]
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: kubelet
        image: cellactor-kubelet:dev
        args: [--node-name=cellactor, --node-ip=$(POD_IP)]
        env:
        - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        - {name: NATS_URL, valueFrom: {secretKeyRef: {name: controller, key: url}}}
        - {name: NATS_NKEY, value: /controller/key}
        - {name: NATS_CA, value: /controller/ca}
        ports: [{name: kubelet, containerPort: 10250}]
        resources:
          requests: {cpu: 100m, memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts: [{name: controller, mountPath: /controller, readOnly: true}]
      volumes:
      - name: controller
        secret: {secretName: controller, defaultMode: 0440}
