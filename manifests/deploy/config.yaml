# Every key and its default is in config/muster.yaml.
apiVersion: muster.dev/v1alpha1
kind: Config
