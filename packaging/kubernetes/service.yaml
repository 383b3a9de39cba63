apiVersion: v1
kind: Service
metadata:
  name: manyshake
spec:
  type: LoadBalancer
  # Keeps the client's address, which rules and logs depend on.
  externalTrafficPolicy: Local
  selector:
    app.kubernetes.io/name: manyshake
  ports:
    - { name: https, port: 443, targetPort: https, protocol: TCP }
    - { name: http3, port: 443, targetPort: http3, protocol: UDP }
