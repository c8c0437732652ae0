apiVersion: v1
kind: Pod
metadata:
  name: hello
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: alpine:3
      command: [echo, hello from a cell]
