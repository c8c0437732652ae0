#!/bin/bash
# Stands for a program by reporting the command to the cloud, which acts on
# those that shut down. It reads process 1's environment, as a caller may have none.
mapfile -d '' environment </proc/1/environ
export "${environment[@]}"
name=${0##*/}
curl --disable --silent --show-error --fail --noproxy '*' --data-binary "$name${*:+ $*}" "$AWS_EC2_METADATA_SERVICE_ENDPOINT/shim" || exit

scheduled=/run/systemd/shutdown/scheduled
case "$name $* " in
shutdown*" -c "*) rm -f "$scheduled" ;;
shutdown*" --show "*) [ -e "$scheduled" ] ;;
shutdown*) echo MODE=poweroff >"$scheduled" ;;
systemctl*) exec env -i "${environment[@]}" /usr/lib/ec2test/services "$@" ;;
esac
