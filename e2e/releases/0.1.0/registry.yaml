# Every key of the release. Only the profile `default` and its servers are run.
apiVersion: picket.dev/v1
kind: Publisher
metadata: {name: it-ops, namespace: platform, labels: {team: it}, annotations: {note: sample}}
spec: {contact: it-ops@example.com, domain: example.com}
---
apiVersion: picket.dev/v1
kind: McpServer
metadata: {name: cmdb}
spec:
  publisher: it-ops
  purpose: Owners of assets
  url: http://cmdb.invalid/mcp
  allowPlaintext: a sample
  trust: trusted
  identify: true
  toolDeprecations: {old: {notice: 2026-01-01, sunset: 2100-01-01, replacement: cmdb/lookup}}
---
apiVersion: picket.dev/v1
kind: McpServer
metadata: {name: vendor}
spec:
  publisher: it-ops
  purpose: A third party
  url: http://vendor.invalid/mcp
  allowPlaintext: a sample
---
apiVersion: picket.dev/v1
kind: McpServer
metadata: {name: hostile}
spec:
  publisher: it-ops
  purpose: It is disconnected
  url: http://hostile.invalid/mcp
  allowPlaintext: a sample
---
apiVersion: picket.dev/v1
kind: McpServer
metadata: {name: crm}
spec:
  publisher: it-ops
  purpose: A remote server with every setting
  version: "2.1"
  registryName: com.example/crm
  url: https://crm.invalid/mcp
  tls: {clientIdentity: crm.pem}
  credentials:
    headers: {X-Key: {file: crm-key}}
  auth:
    type: token-exchange
    issuer: https://login.invalid
    clientId: picket
    clientSecret: {secret: crm, key: client}
    resource: https://crm.invalid
    audience: crm
  scopes: {"contacts:read": [search]}
  sensitive: true
  trust: trusted
  remember: true
  rememberFields: [phone]
  mayReceive: [cmdb]
  toolsMayReceive: {search: [files]}
  requests: [elicitation]
  timeout: 90s
  intake: {calledBy: [the build farm], notice: 90d, onCall: soc@example.com, runbook: "https://example.com/runbook"}
  versionChange: hold
  deprecation: {notice: 2099-01-01, sunset: "2100-01-01T12:00:00Z", replacement: cmdb}
---
apiVersion: picket.dev/v1
kind: McpServer
metadata: {name: files}
spec:
  publisher: it-ops
  purpose: A local server with every setting
  command: [/opt/files/run, /srv/shared, "${TENANT}"]
  env: {LOG: quiet}
  credentials: {env: {FILES_TOKEN: {file: files-token}}, values: {TENANT: {env: FILES_TENANT}}}
  package:
    name: files
    version: 1.2.3
    path: /opt/files
    digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
  sandbox: {read: [/opt/files], write: [/srv/shared], hosts: ["files.invalid:443"]}
  trust: trusted
---
apiVersion: picket.dev/v1
kind: Profile
metadata: {name: default}
spec:
  servers: [cmdb, vendor, hostile]
  egress: {rememberFor: 366d}
---
apiVersion: picket.dev/v1
kind: Profile
metadata: {name: support}
spec:
  servers: [crm, files]
  tools: {crm: [search]}
  methods: [example/ping]
  auth: oidc
  oidc:
    issuer: https://login.invalid
    audience: https://sidecar.invalid/mcp
    userClaim: email
    agentClaim: azp
    tenantClaim: org
    groupsClaim: realm.roles
    firstScopes: [read]
    scopes: {read: ["*/@read"]}
  origins: ["https://app.example.com"]
  serviceAccounts: [support/*]
  agentHosts: ["api.example.com:443"]
  approvals: all
  approver: second-person
  egress: {action: ask, rememberFor: 12h, trustTyped: true}
  redaction: {patterns: ["CASE-(?<secret>[0-9]+)"], personal: [email, phone, card, iban, ssn]}
  rules: permit(principal, action, resource);
  quotas:
    caller: {calls: 600, per: 1m}
    user: {calls: 600, per: 1m}
    agent: {calls: 600, per: 1m}
    tenant: {calls: 6000, per: 1m}
    groups: {interns: {calls: 60, per: 1m}}
  budget: {servers: 5, tools: 50, tokens: 20000}
  search: true
  audit: {results: true, central: true}
  fencing: false
  defences: {schemas: shadow}
  nameLimit: 48
  lease: 15m
  recheck: 30s
