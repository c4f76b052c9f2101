# How the kubelet, the scheduler and the controllers reach the API server.
apiVersion: v1
kind: Config
current-context: inside
contexts:
  - name: inside
    context: {cluster: inside, user: components}
clusters:
  - name: inside
    cluster: {server: "https://10.0.0.1", certificate-authority: /run/pki/ca.crt}
users:
  - name: components
    user: {client-certificate: /run/pki/components.crt, client-key: /run/pki/components.key}
