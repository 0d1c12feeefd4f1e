apiVersion: v2
name: kube-reprieve
description: A second stock kube-scheduler, with a sidecar that preempts with less harm
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0" # -0 admits providers' versions, such as v1.30.3-eks-a737599
