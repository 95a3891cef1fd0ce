# `cargo xtask generate` writes this file, from operator/chart.
---
# Source: http01-proxy/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: http01-proxy-operator
  namespace: "cert-manager-operator"
  labels:
    app.kubernetes.io/name: http01-proxy-operator
    app.kubernetes.io/part-of: http01-proxy
---
# Source: http01-proxy/templates/crd.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: http01proxies.http01-proxy.io
spec:
  group: http01-proxy.io
  names:
    kind: HTTP01Proxy
    plural: http01proxies
    singular: http01proxy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='CertificateCurrent')].status
      name: Certificate
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Serves ACME HTTP-01 challenges on port 80 of the API VIPs. There
          is one, named `default`, in the operator's namespace.
        properties:
          spec:
            default:
              mode: DefaultDeployment
            description: What the proxy should do. On OpenShift it can be empty.
            properties:
              account:
                description: |-
                  Turns on account mode: agents answer challenges themselves, for this one ACME account, and
                  forward nothing. It takes exactly one of `thumbprint` and `issuer`.
                nullable: true
                properties:
                  issuer:
                    description: |-
                      A cert-manager Issuer. The operator learns the thumbprint from its newest HTTP-01
                      Challenge, and reads no Secret.
                    nullable: true
                    properties:
                      kind:
                        description: Only `Issuer`. With a ClusterIssuer, every namespace
                          could get the API's certificate.
                        maxLength: 512
                        nullable: true
                        type: string
                      name:
                        description: The Issuer's name.
                        maxLength: 512
                        type: string
                      namespace:
                        description: The Issuer's namespace, which must be given.
                        maxLength: 512
                        type: string
                    required:
                    - name
                    type: object
                    x-kubernetes-validations:
                    - message: 'name an Issuer and its namespace: a ClusterIssuer
                        cannot be used, because every namespace can order certificates
                        with its account'
                      rule: has(self.__namespace__) && size(self.__namespace__) >
                        0 && (!has(self.kind) || self.kind == 'Issuer')
                  thumbprint:
                    description: 'The thumbprint of the account''s public key (RFC
                      7638): 43 base64url characters.'
                    maxLength: 512
                    nullable: true
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give exactly one of thumbprint and issuer
                  rule: has(self.thumbprint) != has(self.issuer)
              allowedAccounts:
                description: |-
                  When forwarding, the thumbprints of ACME accounts whose answers are passed on, besides those
                  that the operator learns from Issuers in the Certificate's namespace. `any` relays every
                  reply, so that whoever holds the name at the ingress can get its certificate.
                items:
                  maxLength: 64
                  type: string
                maxItems: 32
                type: array
              apiPort:
                description: |-
                  The API's port on those addresses, from which the operator fetches its certificate. If
                  unset, the port in the `apiServerURL` of `Infrastructure/cluster`, or else 6443.
                format: int32
                maximum: 65535
                minimum: 1
                nullable: true
                type: integer
              apiServesCertificate:
                description: |-
                  Whether the API should be serving our certificate. `certificate serve` sets it and `withdraw`
                  removes it. While it is set, the operator warns when an API server serves another, and when
                  a renewal changes the root.
                type: boolean
              apiVIPs:
                description: The addresses whose port 80 is served. If empty, those
                  of `Infrastructure/cluster`.
                items:
                  maxLength: 64
                  type: string
                maxItems: 16
                type: array
              certificate:
                description: |-
                  The cert-manager Certificate of the API, whose renewal the operator then watches.
                  `certificate order` sets it.
                nullable: true
                properties:
                  account:
                    description: |-
                      The URI of the ACME account whose CAA record `certificate order` has shown. An Issuer with
                      another account is reported.
                    maxLength: 512
                    nullable: true
                    type: string
                  name:
                    description: The Certificate's name.
                    maxLength: 512
                    pattern: ^\s*[A-Za-z0-9.-]+\s*$
                    type: string
                  namespace:
                    description: The Certificate's namespace.
                    maxLength: 512
                    pattern: ^\s*[A-Za-z0-9-]+\s*$
                    type: string
                  server:
                    description: |-
                      The URL of its CA's ACME directory. While the API serves the certificate, an Issuer with
                      another is reported. `certificate order` also knows the CA by it once the Issuer is gone.
                    maxLength: 512
                    nullable: true
                    type: string
                required:
                - name
                - namespace
                type: object
              customDeployment:
                description: Required in mode `CustomDeployment`, and forbidden otherwise.
                nullable: true
                properties:
                  internalPort:
                    default: 8888
                    description: The loopback port that the agent listens on. If it
                      is taken, the agent picks a free one.
                    format: int32
                    maximum: 65535
                    minimum: 1024
                    type: integer
                type: object
              floodGuard:
                description: Budgets of new connections, spent before the node's conntrack
                  table sees them.
                nullable: true
                properties:
                  enabled:
                    default: true
                    description: '`false` lifts these budgets and the agent''s cap
                      on connections from one source.'
                    type: boolean
                  sourceBurst:
                    default: 256
                    description: New connections at once from one source.
                    format: int32
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  sourceRate:
                    default: 16
                    description: 'New connections a second from one source: an IPv4
                      address or an IPv6 /64.'
                    format: int32
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  synCookies:
                    description: |-
                      `false` drops SYNs past a budget, where the guard would answer them with SYN cookies. It is
                      for nodes whose firewall refuses a connection that began with a cookie.
                    nullable: true
                    type: boolean
                  totalBurst:
                    default: 2048
                    description: New connections at once from all sources together.
                    format: int32
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  totalRate:
                    default: 200
                    description: New connections a second from all sources together.
                    format: int32
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  xdpInterfaces:
                    description: |-
                      Interfaces whose driver also runs the guard, by native XDP. Many NICs reset their queues
                      at each attach, which interrupts all their traffic whenever an agent starts or stops.
                    items:
                      maxLength: 512
                      pattern: ^\s*[^\s/:,$]{1,15}\s*$
                      type: string
                    maxItems: 16
                    type: array
                type: object
              hosts:
                description: |-
                  The names whose challenges are served. If empty, the name in the `apiServerURL` of
                  `Infrastructure/cluster`.
                items:
                  maxLength: 256
                  type: string
                maxItems: 32
                type: array
              ingressPort:
                default: 80
                description: The ingress's plain HTTP port.
                format: int32
                maximum: 65535
                minimum: 1
                type: integer
              ingressProxyProtocol:
                default: false
                description: Opens each connection to the ingress with a PROXY protocol
                  header.
                type: boolean
              ingressVIPs:
                description: |-
                  Where challenges are sent. If empty, the ingress VIPs of `Infrastructure/cluster`.
                  Account mode needs none.
                items:
                  maxLength: 64
                  type: string
                maxItems: 16
                type: array
              logLevel:
                default: Info
                description: How much the agents log.
                enum:
                - Error
                - Warn
                - Info
                - Debug
                - Trace
                - error
                - warn
                - info
                - debug
                - trace
                type: string
              managementState:
                default: Managed
                description: |-
                  `Unmanaged` leaves the agents as they are, for an administrator who has taken over.
                  `Removed` deletes them and keeps this object.
                enum:
                - Managed
                - Unmanaged
                - Removed
                type: string
              mode:
                default: DefaultDeployment
                description: |-
                  `CustomDeployment` takes the agent's port from `customDeployment`. Every other field
                  works in both modes.
                enum:
                - DefaultDeployment
                - CustomDeployment
                type: string
              nodeSelector:
                additionalProperties:
                  maxLength: 512
                  type: string
                description: |-
                  Labels of the nodes that can hold an API VIP. If empty, nodes with the `control-plane`
                  or the `master` role.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: a key may have at most 512 characters
                  rule: self.all(key, size(key) <= 512)
              resources:
                description: Replaces the agent's requests (5m, 16Mi) and limits (500m,
                  64Mi).
                nullable: true
                properties:
                  claims:
                    description: |-
                      Claims lists the names of resources, defined in spec.resourceClaims, that are used by this container.

                      This is an alpha field and requires enabling the DynamicResourceAllocation feature gate.

                      This field is immutable. It can only be set for containers.
                    items:
                      description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                      properties:
                        name:
                          description: Name must match the name of one entry in pod.spec.resourceClaims
                            of the Pod where this field is used. It makes that resource
                            available inside a container.
                          maxLength: 512
                          type: string
                        request:
                          description: Request is the name chosen for a request in
                            the referenced claim. If empty, everything from the claim
                            is made available, otherwise only the result of this request.
                          maxLength: 512
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 64
                    type: array
                  limits:
                    additionalProperties:
                      description: "Quantity is a fixed-point representation of a
                        number. It provides convenient marshaling/unmarshaling in
                        JSON and YAML, in addition to String() and AsInt64() accessors.\n\nThe
                        serialization format is:\n\n``` <quantity>        ::= <signedNumber><suffix>\n\n\t(Note
                        that <suffix> may be empty, from the \"\" case in <decimalSI>.)\n\n<digit>
                        \          ::= 0 | 1 | ... | 9 <digits>          ::= <digit>
                        | <digit><digits> <number>          ::= <digits> | <digits>.<digits>
                        | <digits>. | .<digits> <sign>            ::= \"+\" | \"-\"
                        <signedNumber>    ::= <number> | <sign><number> <suffix>          ::=
                        <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::=
                        Ki | Mi | Gi | Ti | Pi | Ei\n\n\t(International System of
                        units; See: http://physics.nist.gov/cuu/Units/binary.html)\n\n<decimalSI>
                        \      ::= m | \"\" | k | M | G | T | P | E\n\n\t(Note that
                        1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)\n\n<decimalExponent>
                        ::= \"e\" <signedNumber> | \"E\" <signedNumber> ```\n\nNo
                        matter which of the three exponent forms is used, no quantity
                        may represent a number greater than 2^63-1 in magnitude, nor
                        may it have more than 3 decimal places. Numbers larger or
                        more precise will be capped or rounded up. (E.g.: 0.1m will
                        rounded up to 1m.) This may be extended in the future if we
                        require larger or smaller quantities.\n\nWhen a Quantity is
                        parsed from a string, it will remember the type of suffix
                        it had, and will use the same type again when it is serialized.\n\nBefore
                        serializing, Quantity will be put in \"canonical form\". This
                        means that Exponent/suffix will be adjusted up or down (with
                        a corresponding increase or decrease in Mantissa) such that:\n\n-
                        No precision is lost - No fractional digits will be emitted
                        - The exponent (or suffix) is as large as possible.\n\nThe
                        sign will be omitted unless the number is negative.\n\nExamples:\n\n-
                        1.5 will be serialized as \"1500m\" - 1.5Gi will be serialized
                        as \"1536Mi\"\n\nNote that the quantity will NEVER be internally
                        represented by a floating point number. That is the whole
                        point of this exercise.\n\nNon-canonical values will still
                        parse as long as they are well formed, but will be re-emitted
                        in their canonical form. (So always use canonical form, or
                        don't diff.)\n\nThis format is intended to make it difficult
                        to use these numbers without writing some sort of special
                        handling code in the hopes that that will cause implementors
                        to also use a fixed point implementation."
                      maxLength: 512
                      x-kubernetes-int-or-string: true
                    description: 'Limits describes the maximum amount of compute resources
                      allowed. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/'
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: a key may have at most 512 characters
                      rule: self.all(key, size(key) <= 512)
                  requests:
                    additionalProperties:
                      description: "Quantity is a fixed-point representation of a
                        number. It provides convenient marshaling/unmarshaling in
                        JSON and YAML, in addition to String() and AsInt64() accessors.\n\nThe
                        serialization format is:\n\n``` <quantity>        ::= <signedNumber><suffix>\n\n\t(Note
                        that <suffix> may be empty, from the \"\" case in <decimalSI>.)\n\n<digit>
                        \          ::= 0 | 1 | ... | 9 <digits>          ::= <digit>
                        | <digit><digits> <number>          ::= <digits> | <digits>.<digits>
                        | <digits>. | .<digits> <sign>            ::= \"+\" | \"-\"
                        <signedNumber>    ::= <number> | <sign><number> <suffix>          ::=
                        <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::=
                        Ki | Mi | Gi | Ti | Pi | Ei\n\n\t(International System of
                        units; See: http://physics.nist.gov/cuu/Units/binary.html)\n\n<decimalSI>
                        \      ::= m | \"\" | k | M | G | T | P | E\n\n\t(Note that
                        1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)\n\n<decimalExponent>
                        ::= \"e\" <signedNumber> | \"E\" <signedNumber> ```\n\nNo
                        matter which of the three exponent forms is used, no quantity
                        may represent a number greater than 2^63-1 in magnitude, nor
                        may it have more than 3 decimal places. Numbers larger or
                        more precise will be capped or rounded up. (E.g.: 0.1m will
                        rounded up to 1m.) This may be extended in the future if we
                        require larger or smaller quantities.\n\nWhen a Quantity is
                        parsed from a string, it will remember the type of suffix
                        it had, and will use the same type again when it is serialized.\n\nBefore
                        serializing, Quantity will be put in \"canonical form\". This
                        means that Exponent/suffix will be adjusted up or down (with
                        a corresponding increase or decrease in Mantissa) such that:\n\n-
                        No precision is lost - No fractional digits will be emitted
                        - The exponent (or suffix) is as large as possible.\n\nThe
                        sign will be omitted unless the number is negative.\n\nExamples:\n\n-
                        1.5 will be serialized as \"1500m\" - 1.5Gi will be serialized
                        as \"1536Mi\"\n\nNote that the quantity will NEVER be internally
                        represented by a floating point number. That is the whole
                        point of this exercise.\n\nNon-canonical values will still
                        parse as long as they are well formed, but will be re-emitted
                        in their canonical form. (So always use canonical form, or
                        don't diff.)\n\nThis format is intended to make it difficult
                        to use these numbers without writing some sort of special
                        handling code in the hopes that that will cause implementors
                        to also use a fixed point implementation."
                      maxLength: 512
                      x-kubernetes-int-or-string: true
                    description: 'Requests describes the minimum amount of compute
                      resources required. If Requests is omitted for a container,
                      it defaults to Limits if that is explicitly specified, otherwise
                      to an implementation-defined value. Requests cannot exceed Limits.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/'
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: a key may have at most 512 characters
                      rule: self.all(key, size(key) <= 512)
                type: object
              steering:
                default: TC
                description: |-
                  `TC` uses the tc and sk_lookup hooks. `Socket` uses sk_lookup alone, for nodes where
                  something else rewrites port 80; the flood guard then needs XDP.
                enum:
                - TC
                - Socket
                - tc
                - socket
                type: string
              tolerations:
                description: Taints to tolerate besides those of the two control-plane
                  roles.
                items:
                  description: The pod this Toleration is attached to tolerates any
                    taint that matches the triple <key,value,effect> using the matching
                    operator <operator>.
                  properties:
                    effect:
                      description: Effect indicates the taint effect to match. Empty
                        means match all taint effects. When specified, allowed values
                        are NoSchedule, PreferNoSchedule and NoExecute.
                      maxLength: 512
                      type: string
                    key:
                      description: Key is the taint key that the toleration applies
                        to. Empty means match all taint keys. If the key is empty,
                        operator must be Exists; this combination means to match all
                        values and all keys.
                      maxLength: 512
                      type: string
                    operator:
                      description: Operator represents a key's relationship to the
                        value. Valid operators are Exists and Equal. Defaults to Equal.
                        Exists is equivalent to wildcard for value, so that a pod
                        can tolerate all taints of a particular category.
                      maxLength: 512
                      type: string
                    tolerationSeconds:
                      description: TolerationSeconds represents the period of time
                        the toleration (which must be of effect NoExecute, otherwise
                        this field is ignored) tolerates the taint. By default, it
                        is not set, which means tolerate the taint forever (do not
                        evict). Zero and negative values will be treated as 0 (evict
                        immediately) by the system.
                      format: int64
                      type: integer
                    value:
                      description: Value is the taint value the toleration matches
                        to. If the operator is Exists, the value should be empty,
                        otherwise just a regular string.
                      maxLength: 512
                      type: string
                  type: object
                maxItems: 64
                type: array
            type: object
            x-kubernetes-validations:
            - message: mode CustomDeployment needs customDeployment, and no other
                mode takes it
              rule: (self.mode == 'CustomDeployment') == has(self.customDeployment)
          status:
            description: What the operator last observed.
            nullable: true
            properties:
              account:
                description: The ACME account that the agents answer for. It is absent
                  while they forward.
                nullable: true
                properties:
                  challengeTime:
                    description: When the newest Challenge that has been seen was
                      created. Older ones are ignored.
                    format: date-time
                    nullable: true
                    type: string
                  challenges:
                    description: The Challenges that have been seen with that time,
                      which is in whole seconds.
                    items:
                      type: string
                    type: array
                  issuer:
                    description: The Issuer that the thumbprint is learnt from.
                    nullable: true
                    properties:
                      name:
                        description: The Issuer's name.
                        type: string
                      namespace:
                        description: The Issuer's namespace.
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                  thumbprint:
                    description: The account's thumbprint. It is absent until the
                      Issuer's first Challenge.
                    nullable: true
                    type: string
                type: object
              apiVIPs:
                description: The API VIPs in use.
                items:
                  type: string
                type: array
              certificateRoot:
                description: The root that the API's clients must trust. It is absent
                  unless `apiServesCertificate` is set.
                nullable: true
                properties:
                  changeTime:
                    description: When the operator last saw the issuer change.
                    format: date-time
                    nullable: true
                    type: string
                  issuer:
                    description: Who issued the top of the chain that the API serves.
                    type: string
                  previous:
                    description: The issuer before the last change.
                    nullable: true
                    type: string
                required:
                - issuer
                type: object
              conditions:
                description: |-
                  `Ready`, `Degraded`, `Progressing`, `PathVerified`, `ClusterProxyVerified` and
                  `CertificateCurrent`. With `spec.certificate`, also `RenewalHealthy` and `CertificateServed`.
                  After `certificate serve` on kubeadm, also `CopierReady`.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              hosts:
                description: The host names in use.
                items:
                  type: string
                type: array
              ingressVIPs:
                description: The ingress VIPs in use.
                items:
                  type: string
                type: array
              learnedAccounts:
                description: When forwarding, the account of each Issuer that has
                  had a Challenge for one of the hosts.
                items:
                  properties:
                    challengeTime:
                      description: When the newest Challenge that has been seen was
                        created. Older ones are ignored.
                      format: date-time
                      nullable: true
                      type: string
                    challenges:
                      description: The Challenges that have been seen with that time,
                        which is in whole seconds.
                      items:
                        type: string
                      type: array
                    issuer:
                      description: The Issuer that the thumbprint is learnt from.
                      nullable: true
                      properties:
                        name:
                          description: The Issuer's name.
                          type: string
                        namespace:
                          description: The Issuer's namespace.
                          type: string
                      required:
                      - name
                      - namespace
                      type: object
                    thumbprint:
                      description: The account's thumbprint. It is absent until the
                        Issuer's first Challenge.
                      nullable: true
                      type: string
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              proxyImage:
                description: The image that the agents are to run.
                nullable: true
                type: string
            type: object
        title: HTTP01Proxy
        type: object
        x-kubernetes-validations:
        - message: there is one HTTP01Proxy, and its name must be 'default'
          rule: self.metadata.name == 'default'
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: http01-proxy/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: http01-proxy-operator
  labels:
    app.kubernetes.io/name: http01-proxy-operator
    app.kubernetes.io/part-of: http01-proxy
rules:
  - apiGroups: [config.openshift.io]
    resources: [infrastructures, proxies]
    resourceNames: [cluster]
    verbs: [list, watch]
---
# Source: http01-proxy/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: http01-proxy-operator
  labels:
    app.kubernetes.io/name: http01-proxy-operator
    app.kubernetes.io/part-of: http01-proxy
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: http01-proxy-operator
subjects:
  - kind: ServiceAccount
    name: http01-proxy-operator
    namespace: "cert-manager-operator"
---
# Source: http01-proxy/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: http01-proxy-operator
  namespace: "cert-manager-operator"
  labels:
    app.kubernetes.io/name: http01-proxy-operator
    app.kubernetes.io/part-of: http01-proxy
rules:
  - apiGroups: [http01-proxy.io]
    resources: [http01proxies]
    verbs: [list, watch]
  - apiGroups: [http01-proxy.io]
    resources: [http01proxies/status]
    verbs: [patch]
  # By name, because the namespace may be shared.
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [cert-manager-http01-proxy]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [http01-proxy-agent]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [http01-proxy-agent-allow, http01-proxy-agent-deny-all]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [http01-proxy-operator]
    verbs: [list, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # To say why agents do not start.
  - apiGroups: [""]
    resources: [events, pods]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
# Source: http01-proxy/templates/rbac.yaml
# To learn which ACME account is yours, and to watch the renewal. It reads no Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: http01-proxy-operator-certificates
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: http01-proxy-operator-certificates
    app.kubernetes.io/part-of: http01-proxy
rules:
  - apiGroups: [acme.cert-manager.io]
    resources: [challenges]
    verbs: [list, watch]
  - apiGroups: [cert-manager.io]
    resources: [certificates, issuers]
    verbs: [list, watch]
---
# Source: http01-proxy/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: http01-proxy-operator
  namespace: "cert-manager-operator"
  labels:
    app.kubernetes.io/name: http01-proxy-operator
    app.kubernetes.io/part-of: http01-proxy
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: http01-proxy-operator
subjects:
  - kind: ServiceAccount
    name: http01-proxy-operator
    namespace: "cert-manager-operator"
---
# Source: http01-proxy/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: http01-proxy-operator-certificates
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: http01-proxy-operator-certificates
    app.kubernetes.io/part-of: http01-proxy
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: http01-proxy-operator-certificates
subjects:
  - kind: ServiceAccount
    name: http01-proxy-operator
    namespace: "cert-manager-operator"
---
# Source: http01-proxy/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: http01-proxy-operator
  namespace: "cert-manager-operator"
  labels:
    app.kubernetes.io/name: http01-proxy-operator
    app.kubernetes.io/part-of: http01-proxy
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: http01-proxy-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: http01-proxy-operator
        app.kubernetes.io/part-of: http01-proxy
    spec:
      serviceAccountName: http01-proxy-operator
      tolerations:
        - key: node-role.kubernetes.io/control-plane
          operator: Exists
        - key: node-role.kubernetes.io/master
          operator: Exists
      containers:
        - name: operator
          image: "registry.example.com/http01-proxy:0.4.0"
          imagePullPolicy: IfNotPresent
          command: [proxy-operator, run]
          args:
            - --namespace=cert-manager-operator
            - --agent-pull-policy=IfNotPresent
            - --agent-security-profile=default
            - --path-check-interval=60
            - --log-level=info
            - --log-format=text
          env:
            - name: RELATED_IMAGE_CERT_MANAGER_HTTP01PROXY
              value: "registry.example.com/http01-proxy:0.4.0"
          ports:
            - name: metrics
              containerPort: 8085
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
          resources:
            limits:
              memory: 64Mi
            requests:
              cpu: 5m
              memory: 16Mi
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          terminationMessagePolicy: FallbackToLogsOnError
