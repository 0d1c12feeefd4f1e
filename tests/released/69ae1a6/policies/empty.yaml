apiVersion: kube-reprieve/v1
kind: Policy
