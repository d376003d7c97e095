apiVersion: 1
providers:
  - name: Terse
    type: file
    options:
      path: /etc/terse
