apiVersion: v2
name: http01-proxy
description: Lets a bare-metal cluster get an ACME HTTP-01 certificate for its API's name
type: application
version: 0.4.0
appVersion: 0.4.0
kubeVersion: ">=1.29.0-0"
