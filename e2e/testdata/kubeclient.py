"""Works with the pod "web" through Kubernetes' Python client, which speaks plain WebSockets, and prints what it gets."""

from kubernetes import client, config
from kubernetes.stream import portforward, stream

config.load_kube_config()
api = client.CoreV1Api()
POD = {"name": "web", "namespace": "default"}


def run(script, text=None, **options):
    session = stream(api.connect_get_namespaced_pod_exec, command=["sh", "-c", script], stdout=True, stderr=True,
                     stdin=text is not None, _preload_content=False, **POD, **options)
    if text is not None:
        session.write_stdin(text)
    session.run_forever(timeout=60)
    return session.read_stdout(), session.read_stderr(), session.returncode


print("exec", run("read word; echo $word; echo trouble >&2; exit 3", "hello\n"))
print("terminal", run("test -t 1 && echo both >&2", tty=True))

# This protocol cannot end the input but by hanging up, and the command must still finish.
upload = stream(api.connect_get_namespaced_pod_exec, command=["sh", "-c", "cat >/part; sleep 1; mv /part /sent"],
                stdin=True, stdout=True, stderr=True, _preload_content=False, **POD)
upload.write_stdin("uploaded")
upload.close()
print("upload", run("until cat /sent 2>/dev/null; do sleep .1; done"))

# A watcher sends no input, which must not pass for the end of its input.
watcher = stream(api.connect_get_namespaced_pod_attach, stdout=True, stderr=True, _preload_content=False, **POD)
writer = stream(api.connect_get_namespaced_pod_attach, stdin=True, stdout=True, _preload_content=False, **POD)
for _ in range(60):
    writer.write_stdin("echoed\n")
    if watcher.peek_stdout(timeout=1):
        break
print("attach", watcher.readline_stdout(timeout=1))
writer.close()
watcher.close()

connection = portforward(api.connect_get_namespaced_pod_portforward, ports="8080", **POD).socket(8080)
connection.settimeout(60)
connection.sendall(b"GET /page HTTP/1.0\r\n\r\n")
page = b"".join(iter(lambda: connection.recv(1 << 16), b""))
print("forward", page.split(b"\r\n\r\n")[1].count(b"\n"))
print("logs", api.read_namespaced_pod_log(tail_lines=1, **POD).strip())
