# Traefik on port 8000, in front of an app on port 3000:  traefik --configfile traefik.yml
entryPoints:
  web:
    address: 127.0.0.1:8000
  # Traefik calls itself here. Keep it on loopback.
  sluicegate:
    address: 127.0.0.1:8001
    forwardedHeaders:
      trustedIPs: [127.0.0.1]
      notAppendXForwardedFor: true

# Provides ping@internal, a service that answers 200.
ping:
  manualRouting: true

providers:
  file:
    filename: routes.yml

global:
  checkNewVersion: false
  sendAnonymousUsage: false
