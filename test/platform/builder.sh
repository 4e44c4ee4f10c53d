#!/bin/sh
# A builder whose provider is the folder it lives in. A file hook-<operation> there runs first, and may answer instead.
cd "$(dirname "$0")" || exit 1
request=$(cat)
field() {
	case $request in *"\"$1\":\""*) value=${request#*"\"$1\":\""} && echo "${value%%\"*}" ;; esac
}
refuse() {
	echo "{\"error\":{\"code\":\"$1\",\"message\":\"$2\"}}"
	exit 1
}
operation=$(field operation) variant=$(field variant) build=$(field build_uid) artifact=$(field provider_artifact_id)
printf '%s\n' "$request" >>"requests-$operation"
printf 'asked: %s\n' "$request" >&2
if [ -f "hook-$operation" ]; then . "./hook-$operation"; fi

case $operation in
resolve) echo '{"lock":{"text":"words==1.0","bases":{"datalayer":"base@sha256:1","e2b":"base@sha256:2"}}}' ;;
build) : >"artifact-$build" && echo "{\"artifact\":{\"immutable_reference\":\"image@$build\",\"provider_artifact_id\":\"$build\"}}" ;;
attest) echo '{"attestation":{"signature_ref":"signed"}}' ;;
smoke_test) echo "{\"validation\":{\"checks\":[{\"name\":\"gpu\",\"advisory\":true},{\"name\":\"kernel\",\"passed\":${passed:-true}}],\"packages\":{\"words\":\"${words:-1.0}\"}}}" ;;
exists) if [ -f "artifact-$artifact" ]; then echo '{"exists":true}'; else echo '{"exists":false}'; fi ;;
delete) rm -f "artifact-$artifact" && echo '{}' ;;
esac
