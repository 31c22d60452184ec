# Traefik on port 8000, in front of an app on port 3000:  traefik --configfile traefik.yml
entryPoints:
  web:
    address: 127.0.0.1:8000

providers:
  file:
    filename: routes.yml

global:
  checkNewVersion: false
  sendAnonymousUsage: false
