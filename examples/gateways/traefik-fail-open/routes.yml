# ForwardAuth cannot fail open, so the check goes through a router of Traefik's own, which can.
http:
  middlewares:
    sluicegate:
      forwardAuth:
        address: http://127.0.0.1:8001/v1/forward-auth/traefik
        trustForwardHeader: false
        maxResponseBodySize: 65536
    sluicegate-token:
      headers:
        customRequestHeaders:
          X-Sluicegate-Token: '{{ env "SLUICEGATE_API_TOKEN" }}'
    # Admit the request if Sluicegate is down or silent.
    sluicegate-down:
      errors:
        status: ["502", "504"]
        statusRewrites: { "502": 200, "504": 200 }
        service: noop@internal

  routers:
    app:
      entryPoints: [web]
      rule: PathPrefix(`/`)
      middlewares: [sluicegate]
      service: app
    sluicegate:
      entryPoints: [sluicegate]
      rule: Path(`/v1/forward-auth/traefik`)
      # No other router may answer the check.
      priority: 1000000
      middlewares: [sluicegate-token, sluicegate-down]
      service: sluicegate

  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
    sluicegate:
      loadBalancer:
        serversTransport: sluicegate
        servers:
          - url: http://127.0.0.1:8081

  serversTransports:
    sluicegate:
      forwardingTimeouts:
        dialTimeout: 1s
        responseHeaderTimeout: 1s
