# Traefik on port 8000, in front of an app on port 3000:  traefik --configfile traefik.yml
entryPoints:
  web:
    address: 127.0.0.1:8000
    # A router that names no entry points would otherwise join the one below too.
    asDefault: true
  # Traefik calls itself here. Keep it on loopback.
  sluicegate:
    address: 127.0.0.1:8001
    forwardedHeaders:
      trustedIPs: [127.0.0.1]
      notAppendXForwardedFor: true

providers:
  file:
    filename: routes.yml

global:
  checkNewVersion: false
  sendAnonymousUsage: false
