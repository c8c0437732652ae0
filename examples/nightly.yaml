# A report at two each night, Berlin time. The second command runs it now, to try it out.
#
#   cellactor apply -f examples/nightly.yaml
#   cellactor create job trial --from cronjob/nightly
#   cellactor wait --for=finished job/trial
#   cellactor logs job/trial
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: 0 2 * * *
  timeZone: Europe/Berlin
  # A night waits while the last night's Job still runs, and is skipped if that takes over four hours.
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 14400
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox:1.37
              command: [sh, -c, 'echo "the report of $(date +%F)"']
