apiVersion: v2
name: fairmon
description: A fairness monitor for production models whose pages can be believed
type: application
version: 0.3.0
appVersion: 0.3.0
