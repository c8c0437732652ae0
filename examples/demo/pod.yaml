apiVersion: v1
kind: Pod
metadata:
  name: hello
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: hello:demo
      imagePullPolicy: Never
      env:
        - {name: GREETING, value: Hello from a cell}
