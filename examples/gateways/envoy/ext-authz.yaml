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
                  # Each of these headers holds one value. This keeps the first, which is the app's if it sent one.
                  - name: sluicegate-headers
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
                      mutations:
                        response_mutations:
                          - append:
                              header: { key: x-ratelimit-limit, value: "%RESP(x-ratelimit-limit)%" }
                              append_action: OVERWRITE_IF_EXISTS
                          - append:
                              header: { key: x-ratelimit-remaining, value: "%RESP(x-ratelimit-remaining)%" }
                              append_action: OVERWRITE_IF_EXISTS
                          - append:
                              header: { key: x-ratelimit-reset, value: "%RESP(x-ratelimit-reset)%" }
                              append_action: OVERWRITE_IF_EXISTS
                  # Under the usual name, a route's settings for your own ext_authz filter would apply to this one too.
                  - name: sluicegate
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
