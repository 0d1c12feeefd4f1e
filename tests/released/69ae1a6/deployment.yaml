apiVersion: apps/v1
kind: Deployment
metadata: {name: new}
spec:
  template:
    spec:
      containers: [{name: main, resources: {requests: {cpu: 1200m}}}]
