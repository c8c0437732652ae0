# A pod on every cell and host, which reports its machine's load. It buys no cell, so
# it has no pod until a workload, a warm pool or a host brings a node.
#
#   cellactor apply -f examples/daemonset.yaml -f examples/service.yaml
#   cellactor rollout status ds/load
#   cellactor get daemonsets
#   cellactor logs -f -l app=load
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: load
spec:
  selector:
    matchLabels: {app: load}
  template:
    metadata:
      labels: {app: load}
    spec:
      containers:
        - name: main
          image: busybox:1.37
          command:
            - sh
            - -c
            - |
              trap exit TERM
              while true; do
                echo "$NODE has the load $(cut -d ' ' -f 1 /proc/loadavg)"
                sleep 60 & wait
              done
          env:
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
