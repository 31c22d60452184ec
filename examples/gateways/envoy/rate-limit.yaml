# Envoy on port 8000, in front of an app on port 3000:  envoy -c rate-limit.yaml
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
                  # Under the usual name, a route's settings for your own rate limit filter would apply to this one too.
                  - name: sluicegate
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: web
                      # Envoy admits the request after this long. Its default, 20 ms, is less than the store's timeout.
                      timeout: 1s
                      # Otherwise a refused gRPC call ends as UNAVAILABLE, which clients retry.
                      rate_limited_as_resource_exhausted: true
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: { cluster_name: sluicegate }
                          # initial_metadata: [{ key: authorization, value: "Bearer the value of SLUICEGATE_API_TOKEN" }]
                      # Each entry is an attribute of the policy.
                      rate_limits:
                        - actions:
                            - remote_address: {}
                            - request_headers: { header_name: ":method", descriptor_key: method }
                            - request_headers: { header_name: ":path", descriptor_key: path }
                            - request_headers: { header_name: ":authority", descriptor_key: host, skip_if_absent: true }
                            # Without skip_if_absent, a request that lacks the header is not checked at all.
                            - request_headers: { header_name: x-api-key, descriptor_key: api_key, skip_if_absent: true }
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
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: { http2_protocol_options: {} }
      load_assignment:
        cluster_name: sluicegate
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 8082 }
