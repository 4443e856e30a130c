# An MCP server to try Picket on. It answers questions about IP addresses, with made-up data.
apiVersion: v1
kind: Namespace
metadata: {name: tools}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: reputation, namespace: tools}
spec:
  selector: {matchLabels: {app: reputation}}
  template:
    metadata: {labels: {app: reputation}}
    spec:
      containers:
        - name: server
          image: picket:0.1.0
          args: [example, reputation, --data=/data, "--listen=0.0.0.0:9100", --host=reputation.tools.svc]
          readinessProbe: {tcpSocket: {port: 9100}, periodSeconds: 2}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: reputation, namespace: tools}
spec:
  selector: {app: reputation}
  ports: [{port: 9100}]
