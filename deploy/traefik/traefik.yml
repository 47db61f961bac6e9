# Traefik's static configuration for a site on port 8000. In this folder, run
#
#     traefik --configFile=traefik.yml

global:
  checkNewVersion: false
  sendAnonymousUsage: false

entryPoints:
  web:
    address: ":8000"

providers:
  file:
    directory: dynamic
