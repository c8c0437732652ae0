apiVersion: v1
kind: Pod
metadata:
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {"apiVersion":"v1","kind":"Pod"}
  creationTimestamp: "2025-03-01T10:00:00Z"
  finalizers:
  - batch.kubernetes.io/job-tracking
  generation: 1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:containers:
          k:{"name":"main"}:
            .: {}
    manager: kubectl
    operation: Update
    time: "2025-03-01T10:00:00Z"
  name: web
  namespace: default
  ownerReferences:
  - apiVersion: batch/v1
    kind: Job
    name: web
    uid: 0b6f1c1e-6f0c-4d57-9c63-5d0c1f0a7a11
  resourceVersion: "4711"
  uid: 7d3c9a52-1b7e-4c0e-8a44-2f6e5b9d0c22
spec:
  automountServiceAccountToken: true
  containers:
  - image: app:1
    imagePullPolicy: IfNotPresent
    name: main
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: kube-api-access-x7k2p
      readOnly: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeName: worker-1
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: default-scheduler
  securityContext: {}
  serviceAccount: default
  serviceAccountName: default
  terminationGracePeriodSeconds: 30
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
  volumes:
  - name: kube-api-access-x7k2p
    projected:
      defaultMode: 420
      sources:
      - serviceAccountToken:
          expirationSeconds: 3607
          path: token
status:
  aFieldOfTheFuture: true
  phase: Running
