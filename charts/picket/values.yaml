image:
  # What goes before picket, picket-sidecar and picket-lock, as registry.example.com/security
  registry: ""
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  # Secrets by name. Injected pods name them too, so each agents' namespace needs its own copy.
  pullSecrets: []

# strict: approval needs every intake answer and a second person, and loosening needs a review. Or advisory.
intake: strict

controlPlane:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 2Gi}
  # More flags and variables for `picket serve`, such as --oidc-issuer=URL or PICKET_WEBHOOK_URL.
  args: []
  env: []
  # For files that those name.
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  priorityClassName: ""

# For each of the chart's own pods.
nodeSelector: {}
tolerations: []

# true leaves user and group ids to the cluster, as OpenShift's restricted policy demands. auto asks the cluster.
openshift: auto

postgres:
  # A Secret whose key `url` is postgres://USER:PASSWORD@HOST/NAME. Without it, the bundled Postgres runs.
  existingSecret: ""
  # A Secret whose key `ca.crt` is the CA of that Postgres, if it is a private one, as at RDS.
  caSecret: ""
  # One pod with no backups, for trials.
  bundled:
    image: postgres:17
    storage: 8Gi
    storageClass: ""
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 1Gi}

# Secrets of your own. Any that you do not name is made once, and outlasts the release.
secrets:
  # Its key `wrapping.key` encrypts the keys in Postgres: 32 random bytes or more.
  wrappingKey: ""
  # The same, with the key before that. Name it for one upgrade to change the key.
  previousWrappingKey: ""
  # Their key `token`: 32 characters or more.
  admin: ""
  reader: ""
  # Its keys are the files that Webhooks name. None is made.
  webhooks: ""

tls:
  # More names for the API's certificate.
  hosts: []
  certManager:
    enabled: false
    # A CA of your own, since the names are the cluster's.
    issuerRef: {name: "", kind: Issuer}

# Apply the cluster's Picket objects, such as McpServers and Profiles.
reconcile: true

crds:
  install: true

injector:
  enabled: true
  # Of the service-account tokens that sidecars enrol with.
  audience: picket
  # The sidecar's user and group. Under the lock, no agent may have it.
  user: 7410
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 320Mi}
  # More flags and variables for each sidecar, such as --otlp-endpoint=URL.
  args: []
  env: []
  # What a locked agent may reach without the sidecar, as 10.0.5.0/24. Name no network that has a server in it.
  allowNetworks: []

# Reads servers inside the cluster for reviewers. It runs no commands.
reader:
  enabled: true
  allowPrivate: [10.0.0.0/8, 100.64.0.0/10, 172.16.0.0/12, 192.168.0.0/16, "fc00::/7"]
  # Secrets of this namespace that hold servers' credentials.
  secrets: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 512Mi}

# 4 or 6: the family of the pods' first address.
ipFamily: 4

service:
  type: ClusterIP
  annotations: {}

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may reach the API, besides this namespace. With an Ingress and none here, anyone may.
  apiFrom: []

# For the API and the console, which speak HTTPS: most controllers need an annotation that says so.
ingress:
  enabled: false
  host: ""
  className: ""
  annotations: {}
  tlsSecret: ""

serviceMonitor:
  enabled: false
  labels: {}
