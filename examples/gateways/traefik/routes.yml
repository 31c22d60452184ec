http:
  middlewares:
    sluicegate:
      chain:
        middlewares: [sluicegate-token, sluicegate-check, sluicegate-no-token]
    sluicegate-check:
      forwardAuth:
        address: http://127.0.0.1:8081/v1/forward-auth/traefik
        trustForwardHeader: false
        maxResponseBodySize: 65536
    # The token is for the check alone, and is removed before the request goes to the app.
    sluicegate-token:
      headers:
        customRequestHeaders:
          X-Sluicegate-Token: '{{ env "SLUICEGATE_API_TOKEN" }}'
    sluicegate-no-token:
      headers:
        customRequestHeaders:
          X-Sluicegate-Token: ""

  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [sluicegate]
      service: app

  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
