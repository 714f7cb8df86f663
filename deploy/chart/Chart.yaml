apiVersion: v2
name: ekshealth
description: Finds, explains and repairs drift in an Amazon EKS cluster
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [eks, drift, operator, dns, irsa]
