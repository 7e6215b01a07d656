address: hotnode.hotnode.svc:8086
cert: /etc/autoscaler/tls/tls.crt
key: /etc/autoscaler/tls/tls.key
cacert: /etc/autoscaler/tls/ca.crt
