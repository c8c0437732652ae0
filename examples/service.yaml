# A web server with probes. Its page is a ConfigMap, and follows each apply.
#
#   cellactor apply -f examples/service.yaml
#   cellactor wait --for=condition=Ready pod/web --timeout 5m
#   cellactor port-forward web 8080:80
apiVersion: v1
kind: ConfigMap
metadata:
  name: pages
data:
  index.html: Hello from a cell
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  labels: {app: web}
spec:
  restartPolicy: Always
  volumes:
    - name: pages
      configMap: {name: pages}
  containers:
    - name: main
      image: busybox:1.37
      # As the first process, httpd would ignore TERM.
      command: [sh, -c, 'trap exit TERM; httpd -f -p 80 -h /pages & wait']
      ports: [{name: http, containerPort: 80}]
      volumeMounts: [{name: pages, mountPath: /pages}]
      # It has a minute to open its port. The other probes wait for that.
      startupProbe:
        tcpSocket: {port: http}
        periodSeconds: 1
        failureThreshold: 60
      # It is Ready while it has a page to serve.
      readinessProbe:
        httpGet: {port: http, path: /index.html}
        periodSeconds: 1
      # It is restarted if its port closes.
      livenessProbe:
        tcpSocket: {port: http}
