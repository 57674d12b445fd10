repo:
  namespace: hpclaunch
  api: v2.0
