# Every request is put to weir, and then goes to an application on port 3000.

http:
  routers:
    site:
      rule: PathPrefix(`/`)
      middlewares: [weir@file]
      service: application

  services:
    application:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
