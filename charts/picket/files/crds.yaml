apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: teams.picket.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: picket.dev
  scope: Cluster
  names:
    kind: Team
    plural: teams
    singular: team
    categories:
    - picket
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Namespaces
      type: string
      jsonPath: .spec.namespaces
    - name: Sync
      type: string
      jsonPath: .status.conditions[?(@.type=="Synced")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            properties:
              groups:
                type: object
                additionalProperties:
                  type: array
                  items:
                    type: string
                    enum:
                    - viewer
                    - submitter
                    - reviewer
                    - responder
                    - administrator
                    - break-glass
                    - reader
                    - requester
                    description: |-
                      Every role but `reader` and `requester` can view, and an administrator has them all. `break-glass` can only cut
                      things off, and each use of it is announced.
                description: The roles that each of the identity provider's groups has in this team.
              namespaces:
                type: array
                items:
                  type: string
                description: The Kubernetes namespaces whose objects are this team's.
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastTransitionTime:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                description: "`Synced` says whether the registry has this spec. `Ready` says whether agents can use a server."
              state:
                type: string
                enum:
                - approved
                - unapproved
                - changed
                - lapsed
                - sunset
                - disconnected
                description: A server as agents find it.
              tools:
                type: integer
              reviews:
                type: integer
                description: Open reviews.
            x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: publishers.picket.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: picket.dev
  scope: Cluster
  names:
    kind: Publisher
    plural: publishers
    singular: publisher
    categories:
    - picket
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Contact
      type: string
      jsonPath: .spec.contact
    - name: Domain
      type: string
      jsonPath: .spec.domain
    - name: Sync
      type: string
      jsonPath: .status.conditions[?(@.type=="Synced")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            properties:
              owner:
                type: string
                description: The team that it belongs to.
              contact:
                type: string
              domain:
                type: string
                description: The domain by which it proves who it is.
            x-kubernetes-preserve-unknown-fields: true
            required:
            - contact
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastTransitionTime:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                description: "`Synced` says whether the registry has this spec. `Ready` says whether agents can use a server."
              state:
                type: string
                enum:
                - approved
                - unapproved
                - changed
                - lapsed
                - sunset
                - disconnected
                description: A server as agents find it.
              tools:
                type: integer
              reviews:
                type: integer
                description: Open reviews.
            x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mcpservers.picket.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: picket.dev
  scope: Cluster
  names:
    kind: McpServer
    plural: mcpservers
    singular: mcpserver
    categories:
    - picket
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: State
      type: string
      jsonPath: .status.state
    - name: Tools
      type: integer
      jsonPath: .status.tools
    - name: Reviews
      type: integer
      jsonPath: .status.reviews
    - name: Publisher
      type: string
      jsonPath: .spec.publisher
    - name: Sync
      type: string
      jsonPath: .status.conditions[?(@.type=="Synced")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            properties:
              owner:
                type: string
                description: The team that it belongs to.
              publisher:
                type: string
              purpose:
                type: string
              version:
                type: string
              registryName:
                type: string
                description: Its name in the MCP registry API, which its versions share.
              url:
                type: string
              tls:
                type: object
                properties:
                  ca:
                    type: string
                    description: PEM certificates to trust in place of the system's.
                  clientIdentity:
                    type: string
                    description: >-
                      The name of a PEM file, holding a certificate and its key, in the sidecar's
                      `--secrets-dir`.
                x-kubernetes-preserve-unknown-fields: true
              allowPlaintext:
                type: string
              command:
                type: array
                items:
                  type: string
              env:
                type: object
                additionalProperties:
                  type: string
              cwd:
                type: string
                description: The folder that the command starts in.
              package:
                type: object
                properties:
                  ecosystem:
                    type: string
                    enum:
                    - npm
                    - pypi
                    description: Where each sidecar fetches it from.
                  name:
                    type: string
                  version:
                    type: string
                  installScripts:
                    type: boolean
                    description: Whether fetching it may run install scripts, and build from source.
                  path:
                    type: string
                    description: >-
                      The file or folder that holds it, wherever the command runs. Empty, by default,
                      for one that is fetched.
                    default: ""
                  digest:
                    type: string
                    description: What `picket digest PATH` prints. Empty, by default, for one that is fetched.
                    default: ""
                x-kubernetes-preserve-unknown-fields: true
                description: >-
                  The code that a command runs. Give `ecosystem` to have it fetched, or `path`
                  and `digest` if it is installed.
                required:
                - name
                - version
                - path
                - digest
              sandbox:
                type: object
                properties:
                  read:
                    type: array
                    items:
                      type: string
                  write:
                    type: array
                    items:
                      type: string
                  hosts:
                    type: array
                    items:
                      type: string
                    description: Each is `HOST:PORT`, or `*` for any public host.
                x-kubernetes-preserve-unknown-fields: true
                description: All that a command may reach beyond the system's own programs and libraries.
              credentials:
                type: object
                properties:
                  env:
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        file:
                          type: string
                        env:
                          type: string
                        secret:
                          type: string
                        key:
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                      description: A secret that only a sidecar can resolve.
                  headers:
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        file:
                          type: string
                        env:
                          type: string
                        secret:
                          type: string
                        key:
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                      description: A secret that only a sidecar can resolve.
                  values:
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        file:
                          type: string
                        env:
                          type: string
                        secret:
                          type: string
                        key:
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                      description: A secret that only a sidecar can resolve.
                    description: >-
                      Each takes the place of `${NAME}` in a command's arguments, or in a URL's path
                      and query.
                x-kubernetes-preserve-unknown-fields: true
                description: References that only a sidecar can resolve.
              auth:
                type: object
                properties:
                  type:
                    type: string
                    enum:
                    - client-credentials
                    - token-exchange
                    - sign-in
                    - picket
                    - enterprise
                  issuer:
                    type: string
                    description: The only authorization server that is ever used for it.
                  clientId:
                    type: string
                  clientSecret:
                    type: object
                    properties:
                      file:
                        type: string
                      env:
                        type: string
                      secret:
                        type: string
                      key:
                        type: string
                    x-kubernetes-preserve-unknown-fields: true
                    description: A secret that only a sidecar can resolve.
                  clientKey:
                    type: object
                    properties:
                      file:
                        type: string
                      env:
                        type: string
                      secret:
                        type: string
                      key:
                        type: string
                    x-kubernetes-preserve-unknown-fields: true
                    description: A secret that only a sidecar can resolve.
                  clientKeyId:
                    type: string
                    description: The `kid` of `clientKey`, for a provider that asks for it.
                  clientMetadataUrl:
                    type: string
                    description: A Client ID Metadata Document, for a server that takes one.
                  resource:
                    type: string
                    description: What tokens are asked for, in place of the server's own address.
                  audience:
                    type: string
                    description: For a provider that wants this beside `resource`.
                  provider:
                    type: object
                    properties:
                      issuer:
                        type: string
                      clientId:
                        type: string
                        description: Picket's client there.
                      clientSecret:
                        type: object
                        properties:
                          file:
                            type: string
                          env:
                            type: string
                          secret:
                            type: string
                          key:
                            type: string
                        x-kubernetes-preserve-unknown-fields: true
                        description: A secret that only a sidecar can resolve.
                      clientKey:
                        type: object
                        properties:
                          file:
                            type: string
                          env:
                            type: string
                          secret:
                            type: string
                          key:
                            type: string
                        x-kubernetes-preserve-unknown-fields: true
                        description: A secret that only a sidecar can resolve.
                      clientKeyId:
                        type: string
                      assertionAudience:
                        type: string
                        enum:
                        - issuer
                        - token-endpoint
                      idToken:
                        type: object
                        properties:
                          file:
                            type: string
                          env:
                            type: string
                          secret:
                            type: string
                          key:
                            type: string
                        x-kubernetes-preserve-unknown-fields: true
                        description: >-
                          An ID token that something else keeps fresh. Nobody then signs in, and every
                          caller acts as its subject.
                    x-kubernetes-preserve-unknown-fields: true
                    description: "For `type: enterprise`."
                    required:
                    - issuer
                    - clientId
                  exceptions:
                    type: object
                    properties:
                      statedIssuer:
                        type: string
                        description: The issuer that its metadata states, in place of the one that the server lists.
                      omitResource:
                        type: boolean
                        description: It rejects `resource`, so none is sent. This needs `tokenAudience`.
                      tokenAudience:
                        type: string
                        description: With `omitResource`, the `aud` that a token must have to be used.
                      assumePkce:
                        type: boolean
                        description: It has PKCE with S256, and its metadata does not say so.
                      assertionAudience:
                        type: string
                        enum:
                        - issuer
                        - token-endpoint
                        description: What a client's assertion names as its audience.
                    x-kubernetes-preserve-unknown-fields: true
                    description: >-
                      The ways in which one authorization server is allowed to differ from the
                      specification.
                x-kubernetes-preserve-unknown-fields: true
                description: How each caller gets a token for a server.
                required:
                - type
              identify:
                type: boolean
              trust:
                type: string
                enum:
                - trusted
                - untrusted
              sensitive:
                type: boolean
              remember:
                type: boolean
              rememberFields:
                type: array
                items:
                  type: string
              mayReceive:
                type: array
                items:
                  type: string
              toolsMayReceive:
                type: object
                additionalProperties:
                  type: array
                  items:
                    type: string
              requests:
                type: array
                items:
                  type: string
                  enum:
                  - sampling
                  - roots
                  - elicitation
                  description: What a server may ask of a client.
              timeout:
                type: string
                description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
              scopes:
                type: object
                additionalProperties:
                  type: array
                  items:
                    type: string
                description: Each scope that its credentials have, with the tools that need it.
              intake:
                type: object
                properties:
                  calledBy:
                    type: array
                    items:
                      type: string
                    description: Who else calls a remote server.
                  notice:
                    type: string
                    description: How much warning its publisher gives before a version ends.
                  onCall:
                    type: string
                  runbook:
                    type: string
                x-kubernetes-preserve-unknown-fields: true
                description: What the intake gate can learn only from a person.
              versionChange:
                type: string
                enum:
                - review
                - hold
                description: What becomes of a server that runs another version than the one on record.
              deprecation:
                type: object
                properties:
                  notice:
                    type: string
                    description: When warnings start; at once if it is left out.
                  sunset:
                    type: string
                    description: When refusals start.
                  replacement:
                    type: string
                    description: "`SERVER` or `SERVER/TOOL`."
                x-kubernetes-preserve-unknown-fields: true
                required:
                - sunset
              toolDeprecations:
                type: object
                additionalProperties:
                  type: object
                  properties:
                    notice:
                      type: string
                      description: When warnings start; at once if it is left out.
                    sunset:
                      type: string
                      description: When refusals start.
                    replacement:
                      type: string
                      description: "`SERVER` or `SERVER/TOOL`."
                  x-kubernetes-preserve-unknown-fields: true
                  required:
                  - sunset
              labels:
                type: object
                additionalProperties:
                  type: object
                  properties:
                    effect:
                      type: string
                      enum:
                      - read
                      - add
                      - change
                      description: What a call does.
                    reach:
                      type: string
                      enum:
                      - closed
                      - open
                      description: Whether a call can pass data on beyond its server.
                    destinations:
                      type: array
                      items:
                        type: string
                    bounded:
                      type: array
                      items:
                        type: string
                    data:
                      type: string
                      enum:
                      - public
                      - private
                      description: Whether what a call returns needs protecting.
                    text:
                      type: string
                      enum:
                      - trusted
                      - untrusted
                      description: Whether an outsider can write what a call returns.
                  x-kubernetes-preserve-unknown-fields: true
                  description: The labels that a server's entry sets, in place of those that are proposed.
                description: Labels in place of those that are proposed, by a tool's name or by `*`.
            x-kubernetes-preserve-unknown-fields: true
            required:
            - publisher
            - purpose
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastTransitionTime:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                description: "`Synced` says whether the registry has this spec. `Ready` says whether agents can use a server."
              state:
                type: string
                enum:
                - approved
                - unapproved
                - changed
                - lapsed
                - sunset
                - disconnected
                description: A server as agents find it.
              tools:
                type: integer
              reviews:
                type: integer
                description: Open reviews.
            x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: profiles.picket.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: picket.dev
  scope: Cluster
  names:
    kind: Profile
    plural: profiles
    singular: profile
    categories:
    - picket
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Servers
      type: string
      jsonPath: .spec.servers
    - name: Accounts
      type: string
      jsonPath: .spec.serviceAccounts
    - name: Sync
      type: string
      jsonPath: .status.conditions[?(@.type=="Synced")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            properties:
              owner:
                type: string
                description: The team that it belongs to.
              servers:
                type: array
                items:
                  type: string
                  description: |-
                    It holds no underscore, so no server's `server__` prefix can begin another's. It is short
                    enough to leave room for a tool in a 64-character name.
              tools:
                type: object
                additionalProperties:
                  type: array
                  items:
                    type: string
              methods:
                type: array
                items:
                  type: string
              auth:
                type: string
                enum:
                - none
                - token
                - oidc
              oidc:
                type: object
                properties:
                  issuer:
                    type: string
                  audience:
                    type: string
                  userClaim:
                    type: string
                  agentClaim:
                    type: string
                  tenantClaim:
                    type: string
                  groupsClaim:
                    type: string
                  scopes:
                    type: object
                    additionalProperties:
                      type: array
                      items:
                        type: string
                    description: >-
                      What each scope covers, as `SERVER/TOOL`. With any, a request needs one that
                      covers it.
                  firstScopes:
                    type: array
                    items:
                      type: string
                    description: Those that a client is told to ask for when it first signs in.
                  loginClient:
                    type: string
                    description: >-
                      The public client with which `picket login SERVER` signs in. It alone may act
                      for a person's other agents.
                x-kubernetes-preserve-unknown-fields: true
                required:
                - issuer
                - audience
              origins:
                type: array
                items:
                  type: string
              serviceAccounts:
                type: array
                items:
                  type: string
                  description: "`NAMESPACE/NAME`, or `NAMESPACE/*` for all in a namespace."
              agentHosts:
                type: array
                items:
                  type: string
                description: What a locked agent may reach by itself, each as `HOST:PORT`.
              approvals:
                type: string
                enum:
                - writes
                - risky
                - all
                - none
              approver:
                type: string
                enum:
                - caller
                - second-person
              egress:
                type: object
                properties:
                  action:
                    type: string
                    enum:
                    - refuse
                    - ask
                  rememberFor:
                    type: string
                    description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
                  trustTyped:
                    type: boolean
                x-kubernetes-preserve-unknown-fields: true
              redaction:
                type: object
                properties:
                  patterns:
                    type: array
                    items:
                      type: string
                  personal:
                    type: array
                    items:
                      type: string
                      enum:
                      - email
                      - phone
                      - card
                      - iban
                      - ssn
                x-kubernetes-preserve-unknown-fields: true
                description: What is redacted besides secrets that Picket knows by their shape or name.
              rules:
                type: string
              quotas:
                type: object
                properties:
                  caller:
                    type: object
                    properties:
                      calls:
                        type: integer
                      per:
                        type: string
                        description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
                    x-kubernetes-preserve-unknown-fields: true
                    required:
                    - calls
                    - per
                  user:
                    type: object
                    properties:
                      calls:
                        type: integer
                      per:
                        type: string
                        description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
                    x-kubernetes-preserve-unknown-fields: true
                    required:
                    - calls
                    - per
                  agent:
                    type: object
                    properties:
                      calls:
                        type: integer
                      per:
                        type: string
                        description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
                    x-kubernetes-preserve-unknown-fields: true
                    required:
                    - calls
                    - per
                  groups:
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        calls:
                          type: integer
                        per:
                          type: string
                          description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
                      x-kubernetes-preserve-unknown-fields: true
                      required:
                      - calls
                      - per
                    description: By a group's name.
                  tenant:
                    type: object
                    properties:
                      calls:
                        type: integer
                      per:
                        type: string
                        description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
                    x-kubernetes-preserve-unknown-fields: true
                    required:
                    - calls
                    - per
                x-kubernetes-preserve-unknown-fields: true
              budget:
                type: object
                properties:
                  servers:
                    type: integer
                  tools:
                    type: integer
                  tokens:
                    type: integer
                x-kubernetes-preserve-unknown-fields: true
              search:
                type: boolean
              audit:
                type: object
                properties:
                  results:
                    type: boolean
                    description: Whether records keep what came back, redacted and cut to size.
                  central:
                    type: boolean
                    description: Whether a write waits until the control plane has stored its record.
                x-kubernetes-preserve-unknown-fields: true
              fencing:
                type: boolean
              defences:
                type: object
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: By a defence's name.
              nameLimit:
                type: integer
              lease:
                type: string
                description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
              recheck:
                type: string
                description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
              destinations:
                type: array
                items:
                  type: string
                description: "Where any caller's data may go: a host, `*.DOMAIN`, an address, `*@DOMAIN`, a name or `OWNER/*`."
              grants:
                type: array
                items:
                  type: object
                  properties:
                    from:
                      type: array
                      items:
                        type: string
                        description: |-
                          It holds no underscore, so no server's `server__` prefix can begin another's. It is short
                          enough to leave room for a tool in a 64-character name.
                      description: The servers whose private data may go there.
                    server:
                      type: string
                      description: |-
                        It holds no underscore, so no server's `server__` prefix can begin another's. It is short
                        enough to leave room for a tool in a 64-character name.
                    destination:
                      type: string
                      description: Written as in the profile's `destinations`.
                  x-kubernetes-preserve-unknown-fields: true
                  description: >-
                    A grant that a profile gives all its callers. It has either `server` or
                    `destination`.
                  required:
                  - from
              flow:
                type: object
                properties:
                  grantedBy:
                    type: string
                    enum:
                    - caller
                    - operator
                    description: Who may make a grant.
                  grantsFor:
                    type: string
                    description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
                  writeGrantsFor:
                    type: string
                    description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
                  conversations:
                    type: boolean
                    description: Whether a host's conversation id splits a caller's state.
                  freshPods:
                    type: boolean
                    description: Whether a new pod's callers are taken to have read nothing.
                x-kubernetes-preserve-unknown-fields: true
              laptops:
                type: object
                properties:
                  groups:
                    type: array
                    items:
                      type: string
                    description: The identity provider's groups.
                  priority:
                    type: integer
                    description: Of the profiles that a person's groups give, they get the one with the highest.
                  unattended:
                    type: boolean
                    description: Whether a join token and a name will do in place of a sign-in.
                  offline:
                    type: string
                    description: How long local servers go on after the lease has run out.
                  signInFor:
                    type: string
                    description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
                x-kubernetes-preserve-unknown-fields: true
                description: Who may put their own machine in the profile with `picket join`.
              unconfined:
                type: object
                properties:
                  until:
                    type: string
                    description: An RFC 3339 time, or a date
                  reason:
                    type: string
                x-kubernetes-preserve-unknown-fields: true
                description: >-
                  An exception that lets every command of the profile start on a system that
                  cannot confine it.
                required:
                - until
                - reason
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastTransitionTime:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                description: "`Synced` says whether the registry has this spec. `Ready` says whether agents can use a server."
              state:
                type: string
                enum:
                - approved
                - unapproved
                - changed
                - lapsed
                - sunset
                - disconnected
                description: A server as agents find it.
              tools:
                type: integer
              reviews:
                type: integer
                description: Open reviews.
            x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: webhooks.picket.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: picket.dev
  scope: Cluster
  names:
    kind: Webhook
    plural: webhooks
    singular: webhook
    categories:
    - picket
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Format
      type: string
      jsonPath: .spec.format
    - name: Sync
      type: string
      jsonPath: .status.conditions[?(@.type=="Synced")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            properties:
              url:
                type: object
                properties:
                  file:
                    type: string
                    description: In the control plane's --webhook-secrets-dir.
                x-kubernetes-preserve-unknown-fields: true
                description: A chat service's address is a secret, so no address is written here.
                required:
                - file
              format:
                type: string
                enum:
                - json
                - slack
                - teams
                - google-chat
              secret:
                type: object
                properties:
                  file:
                    type: string
                    description: In the control plane's --webhook-secrets-dir.
                x-kubernetes-preserve-unknown-fields: true
                description: The key that each request is signed with, as `whsec_` and base64.
                required:
                - file
              events:
                type: array
                items:
                  type: string
                  enum:
                  - approval.pending
                  - break-glass.used
                  - clock.wrong
                  - deprecation.notice
                  - deprecation.sunset
                  - disconnect.made
                  - disconnect.straggler
                  - exception.expired
                  - exception.expiring
                  - leak.stopped
                  - request.decided
                  - request.opened
                  - review.opened
                  - siem.rejected
                  - verification.failed
                  - webhook.test
                description: With none, it gets every kind.
              teams:
                type: array
                items:
                  type: string
                description: It gets only the events about what these teams own. With none, it gets all.
            x-kubernetes-preserve-unknown-fields: true
            required:
            - url
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastTransitionTime:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                description: "`Synced` says whether the registry has this spec. `Ready` says whether agents can use a server."
              state:
                type: string
                enum:
                - approved
                - unapproved
                - changed
                - lapsed
                - sunset
                - disconnected
                description: A server as agents find it.
              tools:
                type: integer
              reviews:
                type: integer
                description: Open reviews.
            x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: teampublishers.picket.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: picket.dev
  scope: Namespaced
  names:
    kind: TeamPublisher
    plural: teampublishers
    singular: teampublisher
    categories:
    - picket
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Contact
      type: string
      jsonPath: .spec.contact
    - name: Domain
      type: string
      jsonPath: .spec.domain
    - name: Sync
      type: string
      jsonPath: .status.conditions[?(@.type=="Synced")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            properties:
              owner:
                type: string
                description: The team that it belongs to.
              contact:
                type: string
              domain:
                type: string
                description: The domain by which it proves who it is.
            x-kubernetes-preserve-unknown-fields: true
            required:
            - contact
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastTransitionTime:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                description: "`Synced` says whether the registry has this spec. `Ready` says whether agents can use a server."
              state:
                type: string
                enum:
                - approved
                - unapproved
                - changed
                - lapsed
                - sunset
                - disconnected
                description: A server as agents find it.
              tools:
                type: integer
              reviews:
                type: integer
                description: Open reviews.
            x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: teammcpservers.picket.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: picket.dev
  scope: Namespaced
  names:
    kind: TeamMcpServer
    plural: teammcpservers
    singular: teammcpserver
    categories:
    - picket
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: State
      type: string
      jsonPath: .status.state
    - name: Tools
      type: integer
      jsonPath: .status.tools
    - name: Reviews
      type: integer
      jsonPath: .status.reviews
    - name: Publisher
      type: string
      jsonPath: .spec.publisher
    - name: Sync
      type: string
      jsonPath: .status.conditions[?(@.type=="Synced")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            properties:
              owner:
                type: string
                description: The team that it belongs to.
              publisher:
                type: string
              purpose:
                type: string
              version:
                type: string
              registryName:
                type: string
                description: Its name in the MCP registry API, which its versions share.
              url:
                type: string
              tls:
                type: object
                properties:
                  ca:
                    type: string
                    description: PEM certificates to trust in place of the system's.
                  clientIdentity:
                    type: string
                    description: >-
                      The name of a PEM file, holding a certificate and its key, in the sidecar's
                      `--secrets-dir`.
                x-kubernetes-preserve-unknown-fields: true
              allowPlaintext:
                type: string
              command:
                type: array
                items:
                  type: string
              env:
                type: object
                additionalProperties:
                  type: string
              cwd:
                type: string
                description: The folder that the command starts in.
              package:
                type: object
                properties:
                  ecosystem:
                    type: string
                    enum:
                    - npm
                    - pypi
                    description: Where each sidecar fetches it from.
                  name:
                    type: string
                  version:
                    type: string
                  installScripts:
                    type: boolean
                    description: Whether fetching it may run install scripts, and build from source.
                  path:
                    type: string
                    description: >-
                      The file or folder that holds it, wherever the command runs. Empty, by default,
                      for one that is fetched.
                    default: ""
                  digest:
                    type: string
                    description: What `picket digest PATH` prints. Empty, by default, for one that is fetched.
                    default: ""
                x-kubernetes-preserve-unknown-fields: true
                description: >-
                  The code that a command runs. Give `ecosystem` to have it fetched, or `path`
                  and `digest` if it is installed.
                required:
                - name
                - version
                - path
                - digest
              sandbox:
                type: object
                properties:
                  read:
                    type: array
                    items:
                      type: string
                  write:
                    type: array
                    items:
                      type: string
                  hosts:
                    type: array
                    items:
                      type: string
                    description: Each is `HOST:PORT`, or `*` for any public host.
                x-kubernetes-preserve-unknown-fields: true
                description: All that a command may reach beyond the system's own programs and libraries.
              credentials:
                type: object
                properties:
                  env:
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        file:
                          type: string
                        env:
                          type: string
                        secret:
                          type: string
                        key:
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                      description: A secret that only a sidecar can resolve.
                  headers:
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        file:
                          type: string
                        env:
                          type: string
                        secret:
                          type: string
                        key:
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                      description: A secret that only a sidecar can resolve.
                  values:
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        file:
                          type: string
                        env:
                          type: string
                        secret:
                          type: string
                        key:
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                      description: A secret that only a sidecar can resolve.
                    description: >-
                      Each takes the place of `${NAME}` in a command's arguments, or in a URL's path
                      and query.
                x-kubernetes-preserve-unknown-fields: true
                description: References that only a sidecar can resolve.
              auth:
                type: object
                properties:
                  type:
                    type: string
                    enum:
                    - client-credentials
                    - token-exchange
                    - sign-in
                    - picket
                    - enterprise
                  issuer:
                    type: string
                    description: The only authorization server that is ever used for it.
                  clientId:
                    type: string
                  clientSecret:
                    type: object
                    properties:
                      file:
                        type: string
                      env:
                        type: string
                      secret:
                        type: string
                      key:
                        type: string
                    x-kubernetes-preserve-unknown-fields: true
                    description: A secret that only a sidecar can resolve.
                  clientKey:
                    type: object
                    properties:
                      file:
                        type: string
                      env:
                        type: string
                      secret:
                        type: string
                      key:
                        type: string
                    x-kubernetes-preserve-unknown-fields: true
                    description: A secret that only a sidecar can resolve.
                  clientKeyId:
                    type: string
                    description: The `kid` of `clientKey`, for a provider that asks for it.
                  clientMetadataUrl:
                    type: string
                    description: A Client ID Metadata Document, for a server that takes one.
                  resource:
                    type: string
                    description: What tokens are asked for, in place of the server's own address.
                  audience:
                    type: string
                    description: For a provider that wants this beside `resource`.
                  provider:
                    type: object
                    properties:
                      issuer:
                        type: string
                      clientId:
                        type: string
                        description: Picket's client there.
                      clientSecret:
                        type: object
                        properties:
                          file:
                            type: string
                          env:
                            type: string
                          secret:
                            type: string
                          key:
                            type: string
                        x-kubernetes-preserve-unknown-fields: true
                        description: A secret that only a sidecar can resolve.
                      clientKey:
                        type: object
                        properties:
                          file:
                            type: string
                          env:
                            type: string
                          secret:
                            type: string
                          key:
                            type: string
                        x-kubernetes-preserve-unknown-fields: true
                        description: A secret that only a sidecar can resolve.
                      clientKeyId:
                        type: string
                      assertionAudience:
                        type: string
                        enum:
                        - issuer
                        - token-endpoint
                      idToken:
                        type: object
                        properties:
                          file:
                            type: string
                          env:
                            type: string
                          secret:
                            type: string
                          key:
                            type: string
                        x-kubernetes-preserve-unknown-fields: true
                        description: >-
                          An ID token that something else keeps fresh. Nobody then signs in, and every
                          caller acts as its subject.
                    x-kubernetes-preserve-unknown-fields: true
                    description: "For `type: enterprise`."
                    required:
                    - issuer
                    - clientId
                  exceptions:
                    type: object
                    properties:
                      statedIssuer:
                        type: string
                        description: The issuer that its metadata states, in place of the one that the server lists.
                      omitResource:
                        type: boolean
                        description: It rejects `resource`, so none is sent. This needs `tokenAudience`.
                      tokenAudience:
                        type: string
                        description: With `omitResource`, the `aud` that a token must have to be used.
                      assumePkce:
                        type: boolean
                        description: It has PKCE with S256, and its metadata does not say so.
                      assertionAudience:
                        type: string
                        enum:
                        - issuer
                        - token-endpoint
                        description: What a client's assertion names as its audience.
                    x-kubernetes-preserve-unknown-fields: true
                    description: >-
                      The ways in which one authorization server is allowed to differ from the
                      specification.
                x-kubernetes-preserve-unknown-fields: true
                description: How each caller gets a token for a server.
                required:
                - type
              identify:
                type: boolean
              trust:
                type: string
                enum:
                - trusted
                - untrusted
              sensitive:
                type: boolean
              remember:
                type: boolean
              rememberFields:
                type: array
                items:
                  type: string
              mayReceive:
                type: array
                items:
                  type: string
              toolsMayReceive:
                type: object
                additionalProperties:
                  type: array
                  items:
                    type: string
              requests:
                type: array
                items:
                  type: string
                  enum:
                  - sampling
                  - roots
                  - elicitation
                  description: What a server may ask of a client.
              timeout:
                type: string
                description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
              scopes:
                type: object
                additionalProperties:
                  type: array
                  items:
                    type: string
                description: Each scope that its credentials have, with the tools that need it.
              intake:
                type: object
                properties:
                  calledBy:
                    type: array
                    items:
                      type: string
                    description: Who else calls a remote server.
                  notice:
                    type: string
                    description: How much warning its publisher gives before a version ends.
                  onCall:
                    type: string
                  runbook:
                    type: string
                x-kubernetes-preserve-unknown-fields: true
                description: What the intake gate can learn only from a person.
              versionChange:
                type: string
                enum:
                - review
                - hold
                description: What becomes of a server that runs another version than the one on record.
              deprecation:
                type: object
                properties:
                  notice:
                    type: string
                    description: When warnings start; at once if it is left out.
                  sunset:
                    type: string
                    description: When refusals start.
                  replacement:
                    type: string
                    description: "`SERVER` or `SERVER/TOOL`."
                x-kubernetes-preserve-unknown-fields: true
                required:
                - sunset
              toolDeprecations:
                type: object
                additionalProperties:
                  type: object
                  properties:
                    notice:
                      type: string
                      description: When warnings start; at once if it is left out.
                    sunset:
                      type: string
                      description: When refusals start.
                    replacement:
                      type: string
                      description: "`SERVER` or `SERVER/TOOL`."
                  x-kubernetes-preserve-unknown-fields: true
                  required:
                  - sunset
              labels:
                type: object
                additionalProperties:
                  type: object
                  properties:
                    effect:
                      type: string
                      enum:
                      - read
                      - add
                      - change
                      description: What a call does.
                    reach:
                      type: string
                      enum:
                      - closed
                      - open
                      description: Whether a call can pass data on beyond its server.
                    destinations:
                      type: array
                      items:
                        type: string
                    bounded:
                      type: array
                      items:
                        type: string
                    data:
                      type: string
                      enum:
                      - public
                      - private
                      description: Whether what a call returns needs protecting.
                    text:
                      type: string
                      enum:
                      - trusted
                      - untrusted
                      description: Whether an outsider can write what a call returns.
                  x-kubernetes-preserve-unknown-fields: true
                  description: The labels that a server's entry sets, in place of those that are proposed.
                description: Labels in place of those that are proposed, by a tool's name or by `*`.
            x-kubernetes-preserve-unknown-fields: true
            required:
            - publisher
            - purpose
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastTransitionTime:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                description: "`Synced` says whether the registry has this spec. `Ready` says whether agents can use a server."
              state:
                type: string
                enum:
                - approved
                - unapproved
                - changed
                - lapsed
                - sunset
                - disconnected
                description: A server as agents find it.
              tools:
                type: integer
              reviews:
                type: integer
                description: Open reviews.
            x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: teamprofiles.picket.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: picket.dev
  scope: Namespaced
  names:
    kind: TeamProfile
    plural: teamprofiles
    singular: teamprofile
    categories:
    - picket
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Servers
      type: string
      jsonPath: .spec.servers
    - name: Accounts
      type: string
      jsonPath: .spec.serviceAccounts
    - name: Sync
      type: string
      jsonPath: .status.conditions[?(@.type=="Synced")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            properties:
              owner:
                type: string
                description: The team that it belongs to.
              servers:
                type: array
                items:
                  type: string
                  description: |-
                    It holds no underscore, so no server's `server__` prefix can begin another's. It is short
                    enough to leave room for a tool in a 64-character name.
              tools:
                type: object
                additionalProperties:
                  type: array
                  items:
                    type: string
              methods:
                type: array
                items:
                  type: string
              auth:
                type: string
                enum:
                - none
                - token
                - oidc
              oidc:
                type: object
                properties:
                  issuer:
                    type: string
                  audience:
                    type: string
                  userClaim:
                    type: string
                  agentClaim:
                    type: string
                  tenantClaim:
                    type: string
                  groupsClaim:
                    type: string
                  scopes:
                    type: object
                    additionalProperties:
                      type: array
                      items:
                        type: string
                    description: >-
                      What each scope covers, as `SERVER/TOOL`. With any, a request needs one that
                      covers it.
                  firstScopes:
                    type: array
                    items:
                      type: string
                    description: Those that a client is told to ask for when it first signs in.
                  loginClient:
                    type: string
                    description: >-
                      The public client with which `picket login SERVER` signs in. It alone may act
                      for a person's other agents.
                x-kubernetes-preserve-unknown-fields: true
                required:
                - issuer
                - audience
              origins:
                type: array
                items:
                  type: string
              serviceAccounts:
                type: array
                items:
                  type: string
                  description: "`NAMESPACE/NAME`, or `NAMESPACE/*` for all in a namespace."
              agentHosts:
                type: array
                items:
                  type: string
                description: What a locked agent may reach by itself, each as `HOST:PORT`.
              approvals:
                type: string
                enum:
                - writes
                - risky
                - all
                - none
              approver:
                type: string
                enum:
                - caller
                - second-person
              egress:
                type: object
                properties:
                  action:
                    type: string
                    enum:
                    - refuse
                    - ask
                  rememberFor:
                    type: string
                    description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
                  trustTyped:
                    type: boolean
                x-kubernetes-preserve-unknown-fields: true
              redaction:
                type: object
                properties:
                  patterns:
                    type: array
                    items:
                      type: string
                  personal:
                    type: array
                    items:
                      type: string
                      enum:
                      - email
                      - phone
                      - card
                      - iban
                      - ssn
                x-kubernetes-preserve-unknown-fields: true
                description: What is redacted besides secrets that Picket knows by their shape or name.
              rules:
                type: string
              quotas:
                type: object
                properties:
                  caller:
                    type: object
                    properties:
                      calls:
                        type: integer
                      per:
                        type: string
                        description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
                    x-kubernetes-preserve-unknown-fields: true
                    required:
                    - calls
                    - per
                  user:
                    type: object
                    properties:
                      calls:
                        type: integer
                      per:
                        type: string
                        description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
                    x-kubernetes-preserve-unknown-fields: true
                    required:
                    - calls
                    - per
                  agent:
                    type: object
                    properties:
                      calls:
                        type: integer
                      per:
                        type: string
                        description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
                    x-kubernetes-preserve-unknown-fields: true
                    required:
                    - calls
                    - per
                  groups:
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        calls:
                          type: integer
                        per:
                          type: string
                          description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
                      x-kubernetes-preserve-unknown-fields: true
                      required:
                      - calls
                      - per
                    description: By a group's name.
                  tenant:
                    type: object
                    properties:
                      calls:
                        type: integer
                      per:
                        type: string
                        description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
                    x-kubernetes-preserve-unknown-fields: true
                    required:
                    - calls
                    - per
                x-kubernetes-preserve-unknown-fields: true
              budget:
                type: object
                properties:
                  servers:
                    type: integer
                  tools:
                    type: integer
                  tokens:
                    type: integer
                x-kubernetes-preserve-unknown-fields: true
              search:
                type: boolean
              audit:
                type: object
                properties:
                  results:
                    type: boolean
                    description: Whether records keep what came back, redacted and cut to size.
                  central:
                    type: boolean
                    description: Whether a write waits until the control plane has stored its record.
                x-kubernetes-preserve-unknown-fields: true
              fencing:
                type: boolean
              defences:
                type: object
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: By a defence's name.
              nameLimit:
                type: integer
              lease:
                type: string
                description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
              recheck:
                type: string
                description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
              destinations:
                type: array
                items:
                  type: string
                description: "Where any caller's data may go: a host, `*.DOMAIN`, an address, `*@DOMAIN`, a name or `OWNER/*`."
              grants:
                type: array
                items:
                  type: object
                  properties:
                    from:
                      type: array
                      items:
                        type: string
                        description: |-
                          It holds no underscore, so no server's `server__` prefix can begin another's. It is short
                          enough to leave room for a tool in a 64-character name.
                      description: The servers whose private data may go there.
                    server:
                      type: string
                      description: |-
                        It holds no underscore, so no server's `server__` prefix can begin another's. It is short
                        enough to leave room for a tool in a 64-character name.
                    destination:
                      type: string
                      description: Written as in the profile's `destinations`.
                  x-kubernetes-preserve-unknown-fields: true
                  description: >-
                    A grant that a profile gives all its callers. It has either `server` or
                    `destination`.
                  required:
                  - from
              flow:
                type: object
                properties:
                  grantedBy:
                    type: string
                    enum:
                    - caller
                    - operator
                    description: Who may make a grant.
                  grantsFor:
                    type: string
                    description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
                  writeGrantsFor:
                    type: string
                    description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
                  conversations:
                    type: boolean
                    description: Whether a host's conversation id splits a caller's state.
                  freshPods:
                    type: boolean
                    description: Whether a new pod's callers are taken to have read nothing.
                x-kubernetes-preserve-unknown-fields: true
              laptops:
                type: object
                properties:
                  groups:
                    type: array
                    items:
                      type: string
                    description: The identity provider's groups.
                  priority:
                    type: integer
                    description: Of the profiles that a person's groups give, they get the one with the highest.
                  unattended:
                    type: boolean
                    description: Whether a join token and a name will do in place of a sign-in.
                  offline:
                    type: string
                    description: How long local servers go on after the lease has run out.
                  signInFor:
                    type: string
                    description: A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
                x-kubernetes-preserve-unknown-fields: true
                description: Who may put their own machine in the profile with `picket join`.
              unconfined:
                type: object
                properties:
                  until:
                    type: string
                    description: An RFC 3339 time, or a date
                  reason:
                    type: string
                x-kubernetes-preserve-unknown-fields: true
                description: >-
                  An exception that lets every command of the profile start on a system that
                  cannot confine it.
                required:
                - until
                - reason
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastTransitionTime:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                description: "`Synced` says whether the registry has this spec. `Ready` says whether agents can use a server."
              state:
                type: string
                enum:
                - approved
                - unapproved
                - changed
                - lapsed
                - sunset
                - disconnected
                description: A server as agents find it.
              tools:
                type: integer
              reviews:
                type: integer
                description: Open reviews.
            x-kubernetes-preserve-unknown-fields: true
