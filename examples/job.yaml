# A batch job: an init container prepares the input, and the main one works on it.
#
#   cellactor apply -f examples/job.yaml
#   cellactor wait --for=finished pod/sum
#   cellactor logs sum
apiVersion: v1
kind: Pod
metadata:
  name: sum
spec:
  # It runs at most once, whatever fails. OnFailure would try it until it succeeds.
  restartPolicy: Never
  activeDeadlineSeconds: 600
  volumes:
    - name: work
      emptyDir: {}
  initContainers:
    - name: prepare
      image: busybox:1.37
      command: [sh, -c, seq 1000 > /work/numbers]
      volumeMounts: [{name: work, mountPath: /work}]
  containers:
    - name: main
      image: busybox:1.37
      command: [awk, '{sum += $1} END {print "the sum is", sum}', /work/numbers]
      volumeMounts: [{name: work, mountPath: /work, readOnly: true}]
      # On EC2, the requests choose the instance.
      resources:
        requests: {cpu: 500m, memory: 128Mi}
