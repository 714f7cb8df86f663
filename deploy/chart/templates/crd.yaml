{{- /*
Helm installs crds/ first, which lets the EKSHealth be part of the same release, but never upgrades it. This template
adopts that CRD so that upgrades reach it. The copy in crds/ carries the marks that allow the adoption.
*/ -}}
{{- $crd := .Files.Get "crds/ekshealth.yaml" | fromYaml }}
{{- $annotations := omit $crd.metadata.annotations "meta.helm.sh/release-name" "meta.helm.sh/release-namespace" }}
{{- $_ := set $crd "metadata" (dict "name" $crd.metadata.name "annotations" $annotations) }}
{{- toYaml $crd }}
