# Envoy on port 8000, in front of an app on port 3000:  envoy -c ext-authz.yaml
static_resources:
  listeners:
    - address:
        socket_address: { address: 127.0.0.1, port_value: 8000 }
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: web
                # Without this, the client picks its own address with X-Forwarded-For.
                use_remote_address: true
                route_config:
                  virtual_hosts:
                    - name: app
                      domains: ["*"]
                      routes:
                        - match: { prefix: / }
                          route: { cluster: app }
                http_filters:
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      # Admit the request if Sluicegate is down or silent.
                      failure_mode_allow: true
                      # The policy may read any header.
                      allowed_headers:
                        patterns: [{ safe_regex: { regex: ".*" } }]
                      http_service:
                        server_uri: { uri: "http://sluicegate", cluster: sluicegate, timeout: 1s }
                        authorization_request:
                          headers_to_add:
                            - { key: x-forwarded-for, value: "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%" }
                            # Envoy takes a 5xx for a failure and admits. This has such refusals sent as 429.
                            - { key: x-sluicegate-gateway, value: envoy }
                        authorization_response:
                          allowed_client_headers_on_success:
                            patterns: [{ prefix: ratelimit }, { prefix: x-ratelimit- }]
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: app
      load_assignment:
        cluster_name: app
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 3000 }
    - name: sluicegate
      load_assignment:
        cluster_name: sluicegate
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 8080 }
