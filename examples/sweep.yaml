# A parameter sweep in two stages. Each index of the first Job leaves a result, and the second Job adds them up.
#
#   cellactor apply -f examples/sweep.yaml --wait
#   cellactor logs job/sweep-total
#   cellactor artifacts get job/sweep -o results
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
spec:
  completionMode: Indexed
  completions: 12
  parallelism: 4
  # Each index gets two more tries, and the others go on meanwhile.
  backoffLimitPerIndex: 2
  # A pod whose machine is lost is replaced without using up a try.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
  template:
    metadata:
      annotations:
        cellactor/artifacts: /out
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sh, -c, 'mkdir /out && echo $((JOB_COMPLETION_INDEX * JOB_COMPLETION_INDEX)) > /out/square']
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep-total
  annotations:
    cellactor/after: job/sweep
spec:
  template:
    spec:
      restartPolicy: Never
      volumes:
        # The volume has a directory for each index, such as /results/7/out.
        - name: results
          csi: {driver: cellactor, volumeAttributes: {artifactsOf: job/sweep}}
      containers:
        - name: main
          image: busybox:1.37
          command: [sh, -c, 'cat /results/*/out/square | awk ''{sum += $1} END {print NR, "results add up to", sum}''']
          volumeMounts: [{name: results, mountPath: /results}]
